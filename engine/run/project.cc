#include "engine/run/project.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "base/digest.h"
#include "base/format.h"
#include "base/os/links.h"
#include "base/path.h"
#include "store/files/worktree.h"

namespace stockade::engine {
namespace {

// Returns a readable name, with enough of a digest that no other project can be given the same
// label.
std::string label_of(const std::string& project) {
  constexpr size_t kLongestName = 12;
  constexpr size_t kDigits = 24;
  std::string name = base_name(project);
  std::erase_if(name, [](unsigned char c) { return !std::isalnum(c) && c != '-' && c != '_'; });
  return format("{}-{}", name.substr(0, kLongestName), sha256_hex(project).substr(0, kDigits));
}

}  // namespace

std::string repository_top_of(const std::string& directory, const Caller& caller) {
  const AsCaller as_caller(caller);
  const std::string start = real_path(directory);
  if (start.empty()) return {};
  const std::string home = real_path(caller.home);
  const uid_t owner = status_at(AT_FDCWD, start).value().st_uid;
  // A repository of dotfiles at the home, or another user's in /tmp, would join unrelated projects.
  for (std::string top = start; top != "/" && !path_within(home, top); top = parent_path(top)) {
    struct stat marker{};
    if (lstat(join_path(top, ".git").c_str(), &marker) == 0)
      return marker.st_uid == owner ? top : "";
  }
  return {};
}

// The path stays relative, so that the policy's digest is the same in every clone.
void widen_workspace_to_repository(policies::Policy& policy, const Caller& caller) {
  if (!std::exchange(policy.files.wants_repository, false)) return;
  std::string& path = policy.files.workspace.path;
  const std::string top = repository_top_of(caller.expand(path), caller);
  if (top.empty()) return;
  const AsCaller as_caller(caller);
  const std::string named = real_path(caller.expand(path));
  const std::optional<std::string> here = path_within(caller.directory, top);
  const std::string folder = here.value_or(path_within(named, top).value_or(""));
  if (policy.process.cwd == policies::ProcessPolicy().cwd && !folder.empty())
    policy.process.cwd = folder.starts_with('~') ? "./" + folder : folder;
  if (named == top) return;
  path = here ? std::filesystem::path(top).lexically_relative(caller.directory).string() : top;
}

std::string project_of(const std::string& directory, const Caller& caller) {
  std::string top = repository_top_of(directory, caller);
  const AsCaller as_caller(caller);
  if (top.empty()) return real_path(directory).empty() ? directory : real_path(directory);
  const std::string repository =
      store::repository_of_worktree(open_at(AT_FDCWD, top, O_PATH).get(), top);
  if (repository.empty()) return top;
  return base_name(repository) == ".git" ? parent_path(repository) : repository;
}

std::set<policies::PathGrant> volumes_in_project(const policies::FilePolicy& files,
                                                 const Caller& caller) {
  const auto is_taken = [&](const std::string& place) {
    return std::ranges::any_of(
        std::array{&files.volumes, &files.write, &files.copy, &files.read},
        [&](const auto* grants) {
          return std::ranges::any_of(*grants, [&](const policies::PathGrant& grant) {
            return grant.path.find(policies::kProjectPlaceholder) == std::string::npos &&
                   caller.expand(grant.inside.empty() ? grant.path : grant.inside) == place;
          });
        });
  };
  std::set<policies::PathGrant> volumes;
  for (policies::PathGrant volume : files.volumes) {
    if (const size_t at = volume.path.find(policies::kProjectPlaceholder);
        at != std::string::npos) {
      if (is_taken(caller.expand(volume.inside))) continue;
      volume.path.replace(at, policies::kProjectPlaceholder.size(),
                          label_of(project_of(caller.expand(files.workspace.path), caller)));
    }
    volumes.insert(volume);
  }
  return volumes;
}

}  // namespace stockade::engine
