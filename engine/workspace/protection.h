#pragma once

#include <set>
#include <string>
#include <vector>

#include "engine/git/host_git.h"
#include "base/os/file_access.h"

namespace stockade::engine {

// Which paths of a workspace make the host run code, sooner or later, without being asked to.
// Paths here are relative to the workspace.
class Protection {
 public:
  // `git` is null for a workspace that is not on the host.
  Protection(std::string workspace, const std::set<std::string>& patterns,
             const std::set<std::string>& changed, const HostGit* git, const FileAccess& access);

  // Whether a directory or file is protected, and with it all that it holds.
  bool covers(const std::string& path, bool is_directory);

  // The ".git" directory whose objects, refs or index `path` is part of; empty if none.
  static std::string repository_of_data(const std::string& path);

 private:
  void look_for_aliases(const std::string& directory);
  void add_alias(const std::string& path, int hops);

  std::string workspace_;
  const std::set<std::string>& patterns_;
  const std::set<std::string>& changed_;
  const HostGit* git_;
 const FileAccess& access_;
  std::set<std::string> searched_;
  std::set<std::string> aliases_;  // Where links and git's settings lead from protected paths.
  std::set<std::string> on_way_to_aliases_;
};

}  // namespace stockade::engine
