#include "engine/run/project.h"

#include <algorithm>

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

std::string project_of(const std::string& directory, const Caller& caller) {
  const AsCaller as_caller(caller);
  std::string start = real_path(directory);
  if (start.empty()) return directory;
  const std::string home = real_path(caller.home);
  const uid_t owner = status_at(AT_FDCWD, start).value().st_uid;
  // A repository of dotfiles at the home, or another user's in /tmp, would join unrelated projects.
  for (std::string top = start; top != "/" && !path_within(home, top); top = parent_path(top)) {
    struct stat marker{};
    if (lstat(join_path(top, ".git").c_str(), &marker) < 0) continue;
    if (marker.st_uid != owner) break;
    const std::string repository =
        store::repository_of_worktree(open_at(AT_FDCWD, top, O_PATH).get(), top);
    if (repository.empty()) return top;
    return base_name(repository) == ".git" ? parent_path(repository) : repository;
  }
  return start;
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
