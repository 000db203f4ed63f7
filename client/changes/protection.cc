#include "client/changes/protection.h"

#include <algorithm>
#include <array>
#include <span>

#include "common/error.h"
#include "common/glob.h"
#include "common/links.h"
#include "common/path.h"
#include "common/text.h"
#include "common/tree.h"
#include "records/files/git_head.h"

namespace stockade {
namespace {

// At any depth, and in any letter case.
constexpr auto kProtectedNames = std::to_array<std::string_view>({
    ".gitconfig",    ".githooks",   ".gitmodules",
    ".hg",           ".husky",      ".pre-commit-config.yaml",
    "lefthook.yml",  // Version control.
    ".devcontainer", ".idea",       ".vscode",
    ".exrc",         ".nvim.lua",   ".dir-locals.el",  // Editors.
    ".claude",       ".codex",      ".cursor",
    ".gemini",       ".mcp.json",   ".opencode",
    "opencode.json",  // Agents.
    ".envrc",        ".bash_login", ".bash_logout",
    ".bash_profile", ".bashrc",     ".profile",
    ".zprofile",     ".zshenv",     ".zshrc",
    ".ssh",  // Shells.
});

// What may be written in a repository: its data. All else there is settings, hooks, or unknown.
constexpr auto kDataDirectories = std::to_array<std::string_view>({"objects", "refs", "logs"});
constexpr auto kDataFiles = std::to_array<std::string_view>(
    {"HEAD", "index", "packed-refs", "shallow", "ORIG_HEAD", "FETCH_HEAD", "MERGE_HEAD",
     "MERGE_MODE", "MERGE_MSG", "AUTO_MERGE", "CHERRY_PICK_HEAD", "REVERT_HEAD", "REBASE_HEAD",
     "COMMIT_EDITMSG"});

using Names = std::span<const std::string_view>;

bool is_git_data(Names names, bool is_directory) {
  if (names.empty()) return is_directory;
  if (names[0] == "worktrees" || names[0] == "modules") {
    return names.size() <= 2 ? is_directory : is_git_data(names.subspan(2), is_directory);
  }
  if (names.size() == 1 && !is_directory) return std::ranges::count(kDataFiles, names[0]) > 0;
  return std::ranges::count(kDataDirectories, names[0]) > 0 &&
         !names.back().ends_with("alternates");
}

// The values of hooksPath and of include paths, in any section.
std::vector<std::string> paths_in_config(const std::string& config) {
  std::vector<std::string> paths;
  for (const std::string_view line : split(config, '\n')) {
    const size_t equals = line.find('=');
    const std::string key = lower_case(trim(line.substr(0, equals)));
    if (equals == std::string_view::npos ||
        (key != "hookspath" && key != "path" && key != "fsmonitor"))
      continue;
    std::string value(trim(line.substr(equals + 1)));
    std::erase(value, '"');
    paths.push_back(key == "path" ? join_path(".git", value) : value);
  }
  return paths;
}

}  // namespace

Protection::Protection(std::string workspace, const std::set<std::string>& patterns,
                       const std::set<std::string>& changed)
    : workspace_(std::move(workspace)), patterns_(patterns), changed_(changed) {
  look_for_aliases("");
}

std::string Protection::repository_of_data(const std::string& path) {
  const size_t found = ("/" + path + "/").find("/.git/");
  return found == std::string::npos ? "" : path.substr(0, found + 4);
}

bool Protection::covers(const std::string& path, bool is_directory) {
  const std::string name = lower_case(base_name(path));
  if (std::ranges::count(kProtectedNames, name) > 0 || aliases_.contains(path)) return true;
  if (std::ranges::any_of(patterns_,
                          [&](const std::string& pattern) { return matches(pattern, path); }))
    return true;
  if (const std::string repository = repository_of_data(path); !repository.empty()) {
    return !is_git_data(split(std::string_view(path).substr(repository.size()), '/'), is_directory);
  }
  if (name == ".git") return true;  // In another letter case.
  if (is_directory) look_for_aliases(path);
  // Git takes any directory with a HEAD for a bare repository.
  const std::string head = join_path(parent_path(path), "HEAD");
  return (name == "config" || name == "hooks" || name == "commondir") &&
         (changed_.contains(head) || status_at(AT_FDCWD, join_path(workspace_, head)));
}

void Protection::look_for_aliases(const std::string& directory) {
  const std::string host = join_path(workspace_, directory);
  if (!searched_.insert(directory).second ||
      !open_if_present(AT_FDCWD, host, O_PATH | O_DIRECTORY | O_NOFOLLOW))
    return;
  const auto add_links_in = [&](const std::string& path) {
    add_alias(path, 0);
    const Fd hooks = open_if_present(AT_FDCWD, path, O_PATH | O_DIRECTORY);
    for (const std::string& hook : hooks ? list_directory(hooks.get()) : std::vector<std::string>())
      add_alias(join_path(path, hook), 0);
  };
  for (const std::string_view name : kProtectedNames) add_alias(join_path(host, name), 0);
  add_links_in(join_path(host, ".git/hooks"));
  add_alias(join_path(host, ".git/config"), 0);
  for (const std::string& path :
       paths_in_config(read_small_file(real_path(join_path(host, ".git/config"))))) {
    if (!path.empty()) add_links_in(normal_path(join_path(host, path)));
  }
}

// By reading each link, since one that dangles today leads somewhere after the apply.
void Protection::add_alias(const std::string& path, int hops) {
  constexpr int kMostHops = 40;
  const std::string parent = real_path(parent_path(path));
  const std::string direct = parent.empty() ? path : join_path(parent, base_name(path));
  const std::optional<std::string> within = path_within(direct, workspace_);
  if (!within || hops > kMostHops) return;
  if (!within->empty()) aliases_.insert(*within);
  const std::optional<struct stat> status = status_at(AT_FDCWD, direct);
  if (status && S_ISLNK(status->st_mode))
    add_alias(normal_path(join_path(parent, read_link(AT_FDCWD, direct))), hops + 1);
}

}  // namespace stockade
