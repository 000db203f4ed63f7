#include "engine/workspace/patch.h"

#include <unistd.h>

#include "base/os/links.h"
#include "base/path.h"
#include "base/text.h"
#include "engine/git/host_git.h"
#include "engine/workspace/protection.h"
#include "store/files/git_head.h"
#include "store/files/snapshot.h"

namespace stockade::engine {
namespace {

// A patch shows only the execute bit.
bool changes_access(const store::Change& change) {
  return change.wanted.type == store::Content::Type::kFile &&
         change.found.type == store::Content::Type::kFile &&
         ((change.wanted.mode ^ change.found.mode) & 0666) != 0;
}

std::string mode_note(const store::Change& change) {
  return changes_access(change)
             ? format(" (mode {:03o} to {:03o})", change.found.mode, change.wanted.mode)
             : "";
}

std::string count_of(size_t count) {
  return count == 1 ? "1 change" : format("{} changes", count);
}

// Puts a file or a link at `path` beneath `top`, as the caller.
void lay_out(const store::View& view, const store::Node& node, const std::string& top,
             const std::string& path, const Caller& caller) {
  if (!node.is_file() && !node.is_link()) return;
  Fd original;
  try {
    if (node.is_file()) original = view.open_file(node);
  } catch (const Error& error) {
    throw Error::from_errno(error.code(), "read " + path).with_cure("name the other paths");
  }
  const AsCaller as_caller(caller);
  Fd parent = open_at(AT_FDCWD, top, O_PATH | O_DIRECTORY);
  const std::string directory = parent_path(path);
  for (const std::string_view name : split(directory, '/')) {
    mkdirat(parent.get(), std::string(name).c_str(),
            0755);  // If it is not there, the next line says so.
    parent = open_beneath(parent.get(), std::string(name), O_PATH | O_DIRECTORY);
  }
  if (node.is_link()) {
    check(symlinkat(store::View::link_target(node).c_str(), parent.get(), base_name(path).c_str()),
          "copy {}", path);
  } else {
    const Fd copy = open_at(parent.get(), base_name(path), O_WRONLY | O_CREAT | O_EXCL,
                            node.status.st_mode & S_IXUSR ? 0755 : 0644);
    copy_bytes(original.get(), copy.get());
  }
}

}  // namespace

bool is_listed(const Review::Item& item) {
  return item.is_chosen && !item.change.is_implied;
}

std::string held_back_line(const Review::Group& group) {
  if (group.hold == Hold::kKept) {
    return format("{:<10}{} (its content may be in {}, which is held back; name it to apply it)",
                  hold_name(group.hold), printable(group.path), printable(group.held_in));
  }
  const std::string how = group.hold >= Hold::kHidden
                              ? "never written"
                              : format("written only with --{}", hold_name(group.hold));
  return format("{:<10}{} ({}; {})", hold_name(group.hold), printable(group.path),
                count_of(group.count), how);
}

std::string as_summary(const Review& review) {
  std::string text;
  std::map<std::string, size_t> git_data;
  for (const Review::Item& item : review.items()) {
    if (!is_listed(item)) continue;
    if (!item.group.empty()) {
      ++git_data[item.group];
    } else {
      const bool is_directory =
          (item.change.wanted.exists() ? item.change.wanted : item.change.found).is_directory();
      text += format("{:<10}{}{}\n", item.change.verb(), printable(item.path),
                     is_directory ? "/" : mode_note(item.change));
    }
  }
  for (const auto& [path, count] : git_data)
    text += format("{:<10}{} ({} to objects, refs and the index)\n", "git", printable(path),
                   count_of(count));
  for (const Review::Group& group : review.held_back()) text += held_back_line(group) + "\n";
  return text;
}

Object as_json(const Review& review) {
  Value changes = Value::Array{};
  for (const Review::Item& item : review.items()) {
    if (!is_listed(item)) continue;
    Object entry = {{"path", item.path}, {"change", item.change.verb()}};
    if (changes_access(item.change) && item.group.empty())
      entry.push_back({"mode", format("{:03o}", item.change.wanted.mode)});
    changes.push(std::move(entry));
  }
  Value held = Value::Array{};
  for (const Review::Group& group : review.held_back()) {
    Object entry = {
        {"path", group.path}, {"reason", hold_name(group.hold)}, {"count", group.count}};
    if (group.hold == Hold::kKept) entry.push_back({"held_in", group.held_in});
    held.push(std::move(entry));
  }
  return {{"changes", std::move(changes)}, {"held_back", std::move(held)}};
}

// Git compares two scratch trees that hold only what changed.
std::string as_patch(const Review& review, const PatchOptions& options) {
  const store::Definition& definition = review.definition();
  const ScratchDirectory scratch(definition.caller);
  for (const char* side : {"a", "b"}) {
    const AsCaller as_caller(definition.caller);
    make_directories(join_path(scratch.path(), side), 0755);
  }
  for (const Review::Item& item : review.items()) {
    if (!item.is_chosen || !Protection::repository_of_data(item.path).empty()) continue;
    if (options.includes && !options.includes(item)) continue;
    const store::View host({}, open_real_directory(definition.roots.at(item.change.root).source),
                           {}, definition.caller, false);
    if (const std::optional<store::Node> old =
            item.change.found.exists() ? host.find(item.change.path) : std::nullopt) {
      lay_out(host, *old, scratch.path(), "a/" + item.path, definition.caller);
    }
    if (item.change.wanted.exists() &&
        store::Content::of(review.view(item.change), review.content_of(item)).digest !=
            item.change.wanted.digest) {
      throw Error(format("{} is no longer what the task left", item.path), "see stockade verify");
    }
    if (item.change.wanted.exists())
      lay_out(review.view(item.change), review.content_of(item), scratch.path(), "b/" + item.path,
              definition.caller);
  }
  HostGit::Outcome git = review.git().run(
      scratch.path(), {"diff", "--no-index", options.is_all_text ? "--text" : "--binary",
                       "--no-prefix", "--no-renames", "--no-ext-diff", "--no-textconv", "a", "b"});
  if (git.code > 1) throw git.failure("make the patch");
  return std::move(git.output);
}

// Git never opens the task's repository. It fetches from a scratch one that has only the task's
// new objects, and checks each as it would a stranger's.
bool take_commits(const Review& review, const std::string& branch, bool is_dry_run) {
  const store::Definition& definition = review.definition();
  const std::string& workspace = definition.workspace_source;
  const store::GitDirectories git =
      workspace.empty() ? store::GitDirectories() : store::find_git_directories(workspace);
  if (git.own.empty())
    throw Error("--branch: the workspace is not the top of a git repository",
                "apply the files instead");
  const std::string ref = "refs/heads/" + branch;
  const auto on_host = [&](const std::vector<std::string>& arguments) {
    return review.git().ask(workspace, arguments).code;
  };
  if (on_host({"check-ref-format", ref}) != 0)
    throw Error(format("--branch: git does not take the name \"{}\"", branch), "choose another");
  if (on_host({"show-ref", "--verify", ref}) == 0)
    throw Error(format("--branch: {} exists", branch), "choose a new name");
  const std::string commit =
      store::head_commit(git, [&](const std::string& path) { return review.read_as_left(path); });
  if (commit.empty() || on_host({"merge-base", "--is-ancestor", commit, "HEAD"}) == 0) return false;
  if (is_dry_run) return true;

  const ScratchDirectory scratch(definition.caller);
  {
    const AsCaller as_caller(definition.caller);
    for (const char* name : {"objects/info", "refs/heads"})
      make_directories(join_path(scratch.path(), name), 0755);
    create_file(AT_FDCWD, scratch.path() + "/HEAD", "ref: refs/heads/task\n", 0644);
    create_file(AT_FDCWD, scratch.path() + "/refs/heads/task", commit + "\n", 0644);
    create_file(AT_FDCWD, scratch.path() + "/objects/info/alternates", git.common + "/objects\n",
                0644);
  }
  for (const Review::Item& item : review.items()) {
    const std::optional<std::string> path = path_within(item.path, ".git");
    if (path && path->starts_with("objects/") && !path->starts_with("objects/info") &&
        item.change.wanted.type == store::Content::Type::kFile) {
      lay_out(review.view(item.change), review.content_of(item), scratch.path(), *path,
              definition.caller);
    }
  }
  if (definition.caller.uid == 0) {  // Git runs as the workspace's owner.
    const struct stat owner = status_at(AT_FDCWD, workspace).value();
    store::change_owners(open_at(AT_FDCWD, scratch.path(), O_PATH).get(),
                         [&](const Entry&) { return Owner{owner.st_uid, owner.st_gid}; });
    check(chown(scratch.path().c_str(), owner.st_uid, owner.st_gid),
          "hand over the scratch repository");
  }
  const HostGit::Outcome fetch = review.git().run(
      workspace,
      {"-c", "fetch.fsckObjects=true", "fetch", "--quiet", "--no-tags", "--no-write-fetch-head",
       "--no-recurse-submodules", scratch.path(), "refs/heads/task:" + ref},
      {git.own, git.common});
  if (fetch.code != 0) throw fetch.failure("take the task's commits");
  return true;
}

}  // namespace stockade::engine
