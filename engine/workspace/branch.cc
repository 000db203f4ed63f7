#include "engine/workspace/branch.h"

#include <unistd.h>

#include "base/os/tree.h"
#include "base/path.h"
#include "engine/scratch_directory.h"
#include "engine/workspace/patch.h"
#include "store/files/git_head.h"

namespace stockade::engine {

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
  const std::string commit = store::head_commit(git, [&](const std::string& path) {
    if (std::optional<std::string> text = review.read_as_left(path)) return std::move(*text);
    const AsCaller as_caller(definition.caller);
    return store::read_small_file(path);
  });
  if (commit.empty() || on_host({"merge-base", "--is-ancestor", commit, "HEAD"}) == 0) return false;
  if (is_dry_run) return true;

  const ScratchDirectory scratch(review.context(), definition.caller);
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
      copy_out(review.view(item.change), review.content_of(item), scratch.path(), *path,
               definition.caller);
    }
  }
  if (definition.caller.uid == 0) {  // Git runs as the workspace's owner.
    const struct stat owner = review.context().broker->status_at(AT_FDCWD, workspace).value();
    change_owners(open_at(AT_FDCWD, scratch.path(), O_PATH).get(),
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
