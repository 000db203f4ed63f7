#include "engine/workspace/protection.h"

#include <algorithm>
#include <array>
#include <span>

#include "base/error.h"
#include "base/glob.h"
#include "base/path.h"
#include "base/text.h"
#include "engine/git/git_settings.h"
#include "engine/workspace/workspace_writer.h"

namespace stockade::engine {
namespace {

// Protected at any depth, and in any letter case.
constexpr auto kProtectedNames = std::to_array<std::string_view>(
    {// Version control.
     ".gitconfig", ".githooks", ".gitmodules", ".hg", ".husky", ".pre-commit-config.yaml",
     "lefthook.yml",
     // Editors.
     ".devcontainer", ".idea", ".vscode", ".exrc", ".nvim.lua", ".dir-locals.el",
     // Agents.
     ".claude", ".codex", ".cursor", ".gemini", ".mcp.json", ".opencode", "opencode.json",
     // Shells.
     ".envrc", ".bash_login", ".bash_logout", ".bash_profile", ".bashrc", ".profile", ".zprofile",
     ".zshenv", ".zshrc", ".ssh"});

// A repository's data, which an apply may write. Everything else under .git is a setting, a hook,
// or unknown.
constexpr auto kDataDirectories =
    std::to_array<std::string_view>({"objects", "refs", "reftable", "logs"});
constexpr auto kDataFiles = std::to_array<std::string_view>(
    {"HEAD", "index", "packed-refs", "shallow", "ORIG_HEAD", "FETCH_HEAD", "MERGE_HEAD",
     "MERGE_MODE", "MERGE_MSG", "AUTO_MERGE", "REBASE_HEAD", "COMMIT_EDITMSG"});

// If the hooks directory is the workspace itself, it cannot be held back whole, so these names are.
constexpr std::string_view kHookNames =
    "applypatch-msg commit-msg post-applypatch post-checkout post-commit post-index-change "
    "post-merge post-receive post-rewrite post-update pre-applypatch pre-auto-gc pre-commit "
    "pre-merge-commit pre-push pre-rebase pre-receive prepare-commit-msg proc-receive "
    "push-to-checkout reference-transaction sendemail-validate update";

using Names = std::span<const std::string_view>;

bool is_git_data(Names names, bool is_directory) {
  if (names.empty()) return is_directory;
  if (names[0] == "worktrees" || names[0] == "modules") {
    return names.size() <= 2 ? is_directory : is_git_data(names.subspan(2), is_directory);
  }
  if (names[0] == "lfs")
    return names.size() == 1 ? is_directory : is_among(names[1], "objects tmp");
  if (names.size() == 1 && !is_directory) return std::ranges::count(kDataFiles, names[0]) > 0;
  // Git believes what a commit graph or an index of several packs says, without checking it.
  return std::ranges::count(kDataDirectories, names[0]) > 0 &&
         !names.back().ends_with("alternates") && !names.back().starts_with("commit-graph") &&
         !names.back().starts_with("multi-pack-index");
}

}  // namespace

Protection::Protection(std::string workspace, const std::set<std::string>& patterns,
                       const std::set<std::string>& changed, const WorkspaceState& state)
    : workspace_(std::move(workspace)), patterns_(patterns), changed_(changed), state_(state) {
  look_for_aliases("");
}

std::string Protection::repository_of_data(const std::string& path) {
  const size_t found = ("/" + path + "/").find("/.git/");
  return found == std::string::npos ? "" : path.substr(0, found + 4);
}

bool Protection::covers(const std::string& path, bool is_directory) {
  const std::string name = lower_case(base_name(path));
  if (std::ranges::count(kProtectedNames, name) > 0 || aliases_.contains(path) ||
      name.starts_with(kStagingPrefix))
    return true;
  if (std::ranges::any_of(patterns_,
                          [&](const std::string& pattern) { return matches(pattern, path); }))
    return true;
  if (const std::string repository = repository_of_data(path); !repository.empty()) {
    const std::string own = innermost_repository(path, repository);
    if (is_directory && leads_to_submodule(path, own)) return false;
    return !is_git_data(split(std::string_view(path).substr(own.size()), '/'), is_directory);
  }
  if (name == ".git") return true;  // In another letter case.
  if (is_directory) look_for_aliases(path);
  // A link in place of a directory on the way would lead git to another path.
  if (is_directory ? aliases_.contains(path) : on_way_to_aliases_.contains(path)) return true;
  // Git takes any directory with a HEAD for a bare repository.
  const std::string head = join_path(parent_path(path), "HEAD");
  return (name == "config" || name == "hooks" || name == "commondir") &&
         (changed_.contains(head) || state_.type_at(join_path(workspace_, head)) != 0);
}

// A submodule's repository is at modules/NAME, and that name may have slashes. Only one that is
// there already counts, since the task could give any directory a HEAD.
std::string Protection::innermost_repository(const std::string& path,
                                             std::string repository) const {
  std::string way = repository;
  for (const std::string_view name : split(std::string_view(path).substr(way.size()), '/')) {
    way = join_path(way, name);
    if (way.starts_with(repository + "/modules/") &&
        S_ISREG(state_.type_at(join_path(workspace_, way + "/HEAD"))))
      repository = way;
  }
  return repository;
}

bool Protection::leads_to_submodule(const std::string& directory,
                                    const std::string& repository) const {
  return directory.starts_with(repository + "/modules/") &&
         S_ISDIR(state_.type_at(join_path(workspace_, directory)));
}

void Protection::look_for_aliases(const std::string& directory) {
  const std::string host = join_path(workspace_, directory);
  if (!searched_.insert(directory).second || !S_ISDIR(state_.type_at(host))) return;
  const auto add_links_in = [&](const std::string& path) {
    add_alias(path, 0);
    for (const std::string& hook : state_.names_in(path)) add_alias(join_path(path, hook), 0);
  };
  for (const std::string& name : state_.names_in(host)) {
    if (std::ranges::count(kProtectedNames, lower_case(name)) > 0)
      add_alias(join_path(host, name), 0);
  }
  const bool has_repository = state_.type_at(join_path(host, ".git")) != 0;
  if (has_repository) {
    add_links_in(join_path(host, ".git/hooks"));
    add_alias(join_path(host, ".git/config"), 0);
  }
  if (!directory.empty() && !has_repository) return;
  try {
    const std::optional<GitSettings> settings = state_.settings_at(host);
    if (!settings) return;
    for (const std::string& path : settings->files_that_run()) add_alias(path, 0);
    for (const std::string& hooks : settings->hook_directories()) {
      add_links_in(hooks);
      for (const std::string_view hook : split(kHookNames, ' '))
        add_alias(join_path(hooks, hook), 0);
    }
  } catch (const Error&) {
    if (directory.empty()) throw;
    aliases_.insert(directory);  // Git cannot say what runs in this inner repository.
  }
}

// Protects `path` and wherever its links lead. Each link is read rather than resolved, since a link
// that dangles today may lead somewhere after the apply.
void Protection::add_alias(const std::string& path, int hops) {
  constexpr int kMostHops = 40;
  if (hops > kMostHops) return;
  if (const auto within = path_within(path, workspace_); within && !within->empty())
    aliases_.insert(*within);
  std::string directory = "/";
  for (const std::string_view name : split(path, '/')) {
    const std::string step = join_path(directory, name);
    if (const auto within = path_within(step, workspace_)) on_way_to_aliases_.insert(*within);
    if (S_ISLNK(state_.type_at(step))) {
      const std::string target = join_path(directory, state_.link_target(step));
      return add_alias(normal_path(join_path(target, *path_within(path, step))), hops + 1);
    }
    directory = step;
  }
}

}  // namespace stockade::engine
