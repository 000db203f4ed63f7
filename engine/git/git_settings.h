#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "engine/git/host_git.h"
#include "store/files/git_config.h"

namespace stockade::engine {

// The paths that git's settings name for one directory. The system's,
// the user's and the repository's settings all count. So do every worktree's, and every included
// file whatever its condition, since a task can change the branch. All paths are absolute.
class GitSettings {
 public:
  using TypeAt = std::function<mode_t(const std::string& path)>;  // S_IFMT bits, or 0.
  // Settings that were read earlier, with the files that they are about.
  struct Recorded {
    std::string top;
    std::string home;
    std::string common_directory;  // Empty outside a repository.
    std::vector<store::GitSetting> settings;
    TypeAt type_at;
  };

  // Asks git. Throws if there is a repository whose settings git cannot read.
  GitSettings(const HostGit& git, const std::string& directory);
  explicit GitSettings(const Recorded& recorded);

  const std::set<std::string>& hook_directories() const { return hook_directories_; }
  // Files of settings, and the scripts of filters, drivers, helpers and editors.
  const std::set<std::string>& files_that_run() const { return files_that_run_; }

 private:
  void read_settings_file(const HostGit& git, const std::string& path);
  void read_listing(const HostGit& git, const std::string& listing);
  void take(const store::GitSetting& setting);
  void add_scripts_of(std::string_view command);
  std::string resolved(std::string_view path, const std::string& base) const {
    return store::resolve_git_path(path, base, home_);
  }

  TypeAt type_at_;
  std::string top_;  // The top of the working tree, where git runs hooks and commands.
  std::string home_;
  std::set<std::string> files_read_;
  std::set<std::string> hook_directories_;
  std::set<std::string> files_that_run_;
};

}  // namespace stockade::engine
