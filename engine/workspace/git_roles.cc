#include "engine/workspace/git_roles.h"

#include "base/path.h"
#include "base/text.h"
#include "engine/workspace/protection.h"

namespace stockade::engine {
namespace {

// Both lists have what git carries, and what is only a record or a cache of one clone.
// The last is where opencode notes the id of the first commit.
constexpr std::string_view kDataOfRepository =
    "objects refs reftable packed-refs logs shallow rr-cache gc.log gc.pid opencode";
constexpr std::string_view kDataOfWorktree =
    "HEAD index refs reftable logs ORIG_HEAD FETCH_HEAD REBASE_HEAD AUTO_MERGE MERGE_RR "
    "COMMIT_EDITMSG TAG_EDITMSG NOTES_EDITMSG";
constexpr std::string_view kOperationFiles = "MERGE_MODE MERGE_MSG MERGE_AUTOSTASH SQUASH_MSG";

// `path` is relative to the git directory that the names are of.
GitRole role_in_worktree(const std::string& path) {
  const std::string first = path.substr(0, path.find('/'));
  if (is_among(first, kDataOfWorktree) || first.starts_with("sharedindex.") ||
      first.ends_with(".lock"))
    return GitRole::kData;
  const bool is_of_operation = is_among(first, kOperationMarks) ||
                               is_among(first, kOperationFiles) || first.starts_with("BISECT_");
  return is_of_operation ? GitRole::kOperation : GitRole::kSetting;
}

GitRole role_in_repository(const std::string& path) {
  const std::vector<std::string_view> names = split(path, '/');
  if (names.empty() || names[0] == "modules") return GitRole::kNone;
  if (names[0] == "lfs")
    return names.size() > 1 && is_among(names[1], "tmp cache incomplete") ? GitRole::kData
                                                                          : GitRole::kNone;
  const bool is_data = is_among(names[0], kDataOfRepository) || path == "info/refs" ||
                       (names[0] == "worktrees" && names.size() > 2 && names[2] == "logs");
  return is_data && !(names[0] == "objects" && path.ends_with("alternates")) ? GitRole::kData
                                                                             : GitRole::kSetting;
}

class RoleAssigner {
 public:
  RoleAssigner(const ChangeSet& changes, const store::GitDirectories& main)
      : changes_(changes), definition_(changes.definition()), main_(main) {}

  void assign(ChangeSet::Item& item) {
    const store::CopiedRoot& root = definition_.roots.at(item.change.root);
    const std::string top =
        root.is_repository ? "" : Protection::repository_of_data(item.change.path);
    if (!root.is_repository && top.empty()) return;
    const std::optional<std::string> common = innermost_repository(item.change, top);
    if (!common) return;
    const std::string rest = relative_to(item.change.path, *common).value();
    const std::vector<std::string_view> names = split(rest, '/');
    const std::string own = own_directory(root, *common);
    std::optional<size_t> repository = repository_at(item.change.root, {own, *common});
    GitRole role = role_in_repository(rest);
    const std::string linked = names.size() > 2 && names[0] == "worktrees"
                                   ? join_path(*common, format("worktrees/{}", names[1]))
                                   : own;
    if (linked != own) {
      if (const auto other = repository_at(item.change.root, {linked, *common});
          other && repository) {
        found_[*other].is_linked = true;
        role = role_in_worktree(relative_to(item.change.path, linked).value());
        repository = other;
      }
    } else if (const auto within = relative_to(item.change.path, own);
               within && role == GitRole::kSetting) {
      role = within->starts_with("modules") || within->empty() ? GitRole::kNone
                                                               : role_in_worktree(*within);
    }
    // The source has deleted the repository, or its working tree is not in the workspace.
    item.git_role = repository ? role : GitRole::kSetting;
    item.repository = repository.value_or(0);
  }

  std::vector<ChangedRepository> take() { return std::move(found_); }

 private:
  const store::View& base_of(size_t root) const { return changes_.base_view({.root = root}); }

  static bool has_head(const store::View& view, const std::string& directory) {
    const std::optional<store::Node> head = view.find(join_path(directory, "HEAD"));
    return head && head->is_file();
  }

  bool is_repository(size_t root, const std::string& directory) {
    const auto [known, is_new] = is_repository_.try_emplace({root, directory});
    if (is_new)
      known->second =
          has_head(base_of(root), directory) && base_of(root).find(join_path(directory, "objects"));
    return known->second;
  }

  // A submodule's repository is at modules/NAME, and that name may have slashes.
  std::optional<std::string> innermost_repository(const store::Change& change, std::string way) {
    if (!is_repository(change.root, way)) return std::nullopt;
    std::string innermost = way;
    const std::string rest = relative_to(change.path, way).value();
    bool is_in_modules = false;
    for (const std::string_view name : split(rest, '/')) {
      way = join_path(way, name);
      if (is_in_modules && is_repository(change.root, way)) innermost = way;
      is_in_modules = way != innermost && (is_in_modules || name == "modules");
    }
    return innermost;
  }

  std::string own_directory(const store::CopiedRoot& root, const std::string& common) const {
    if (join_path(root.source, common) != main_.common) return common;
    return path_within(main_.own, root.source).value_or(common);
  }

  // Git writes core.worktree as one plain line.
  std::string work_tree_of(size_t root, const RepositoryPlace& place,
                           const std::string& own) const {
    constexpr std::string_view kLead = "\tworktree = ";
    if (own == main_.own) return definition_.workspace_source;
    if (place.own != place.common) {
      const std::string pointer(trim(text_in(base_of(root), join_path(place.own, "gitdir"))));
      return pointer.empty() ? "" : parent_path(normal_path(join_path(own, pointer)));
    }
    if (base_name(own) == ".git") return parent_path(own);
    const std::string settings = text_in(base_of(root), join_path(place.own, "config"));
    for (const std::string_view line : split(settings, '\n')) {
      if (line.starts_with(kLead)) return normal_path(join_path(own, line.substr(kLead.size())));
    }
    return {};
  }

  std::optional<size_t> repository_at(size_t root, const RepositoryPlace& place) {
    const auto [known, is_new] = positions_.try_emplace({root, place.own});
    if (!is_new) return known->second;
    const std::string& source = definition_.roots[root].source;
    const std::string own = join_path(source, place.own);
    const std::string on_host = work_tree_of(root, place, own);
    const auto work_tree =
        on_host.empty() ? std::nullopt : path_within(on_host, definition_.workspace_source);
    if (!work_tree || !has_head(base_of(root), place.own) ||
        !has_head(changes_.view({.root = root}), place.own))
      return std::nullopt;
    const std::string name =
        own == main_.own ? ".git" : changes_.path_of({.root = root, .path = place.own});
    found_.push_back({{name, *work_tree, {own, join_path(source, place.common)}}, root, place});
    return known->second = found_.size() - 1;
  }

  using Key = std::pair<size_t, std::string>;  // A root, and a directory in it.

  const ChangeSet& changes_;
  const store::Definition& definition_;
  const store::GitDirectories& main_;
  std::map<Key, bool> is_repository_;
  std::map<Key, std::optional<size_t>> positions_;
  std::vector<ChangedRepository> found_;
};

}  // namespace

std::string operation_in(const store::View& view, const std::string& directory) {
  for (const std::string_view name : split(kOperationMarks, ' ')) {
    if (view.find(join_path(directory, name))) return std::string(name);
  }
  return {};
}

std::string operation_on_host(const ChangeSet& changes, const GitLocation& location) {
  const store::Change head = changes.change_at(location.directories.own + "/HEAD");
  return operation_in(changes.host_view(head), parent_path(head.path));
}

std::vector<ChangedRepository> assign_git_roles(const ChangeSet& changes,
                                                const store::GitDirectories& main,
                                                std::vector<ChangeSet::Item>& items) {
  RoleAssigner assigner(changes, main);
  for (ChangeSet::Item& item : items) assigner.assign(item);
  return assigner.take();
}

}  // namespace stockade::engine
