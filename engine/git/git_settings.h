#pragma once

#include <optional>
#include <set>
#include <string>

#include "engine/git/host_git.h"

namespace stockade::engine {

// The paths that git's settings name, as git itself reports them for one directory. The system's,
// the user's and the repository's settings all count. So do every worktree's, and every included
// file whatever its condition, since a task can change the branch. All paths are absolute.
class GitSettings {
 public:
  // Throws if there is a repository whose settings git cannot read.
  GitSettings(const HostGit& git, const std::string& directory);

  const std::set<std::string>& hook_directories() const { return hook_directories_; }
  // Files of settings, and the scripts of filters, drivers, helpers and editors.
  const std::set<std::string>& files_that_run() const { return files_that_run_; }
  const std::optional<std::string>& ignore_file() const {
    return ignore_file_;
  }  // core.excludesFile

 private:
  void read_settings_file(const std::string& path);
  void read_listing(const std::string& listing, bool is_in_force);
  void add_scripts_of(std::string_view command);
  std::string resolved(std::string_view path, const std::string& base) const;

  const HostGit& git_;
  std::string top_;  // The top of the working tree, where git runs hooks and commands.
  std::string home_;
  std::set<std::string> files_read_;
  std::set<std::string> hook_directories_;
  std::set<std::string> files_that_run_;
  std::optional<std::string> ignore_file_;
};

}  // namespace stockade::engine
