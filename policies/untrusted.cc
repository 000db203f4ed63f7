#include "policies/untrusted.h"

#include "base/os/links.h"
#include "base/path.h"

namespace stockade::policies {

std::vector<std::string> untrusted_directories(const FilePolicy& policy, const Caller& caller) {
  std::vector<std::string> directories;
  directories.reserve(policy.write.size() + 1);
  for (const PathGrant& grant : policy.write)
    directories.push_back(real_path(caller.expand(grant.path)));
  const std::string workspace = real_path(caller.expand(policy.workspace.path));
  // With no workspace, a working directory that is the home, or above it, is not a project.
  if (policy.mode != WorkspaceMode::kNone || !path_within(real_path(caller.home), workspace)) {
    directories.push_back(workspace);
  }
  return directories;
}

}  // namespace stockade::policies
