#pragma once

#include <set>
#include <string>
#include <vector>

#include "engine/workspace/workspace_state.h"

namespace stockade::engine {

// Decides which paths of a workspace make the host run code without being asked to: git's hooks and
// settings, and the settings of editors, agents and shells. An apply holds those paths back. All
// paths here are relative to the workspace.
class Protection {
 public:
  // `patterns` are the policy's files.protect, and `changed` has every path that the task changed.
  // They and `state` must outlive this object.
  Protection(std::string workspace, const std::set<std::string>& patterns,
             const std::set<std::string>& changed, const WorkspaceState& state);

  // Whether the path itself is protected. Ask about each directory on a path first, from the top:
  // that finds the links in it, and a protected directory protects all that it holds.
  bool covers(const std::string& path, bool is_directory);

  // Returns the ".git" directory that is or holds `path`, or "" if there is none.
  static std::string repository_of_data(const std::string& path);

 private:
  std::string innermost_repository(const std::string& path, std::string repository) const;
  bool leads_to_submodule(const std::string& directory, const std::string& repository) const;
  void look_for_aliases(const std::string& directory);
  void add_alias(const std::string& path, int hops);

  std::string workspace_;
  const std::set<std::string>& patterns_;
  const std::set<std::string>& changed_;
  const WorkspaceState& state_;
  std::set<std::string> searched_;  // Directories that were searched for aliases.
  std::set<std::string> aliases_;  // Targets of protected links, and paths that git's settings run.
  std::set<std::string> on_way_to_aliases_;  // Each alias, and every path that leads to it.
};

}  // namespace stockade::engine
