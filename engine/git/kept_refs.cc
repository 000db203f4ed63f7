#include "engine/git/kept_refs.h"

#include "base/os/links.h"
#include "base/os/tree.h"
#include "base/path.h"
#include "base/text.h"
#include "engine/git/host_git.h"
#include "engine/workspace/apply_history.h"
#include "store/files/git_head.h"

namespace stockade::engine {
namespace {

// A submodule's repository is at modules/NAME, and that name may have slashes.
void add_git_directories(const std::string& path, std::vector<std::string>& found, int depth = 0) {
  constexpr int kDeepest = 32;
  const Fd directory(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  if (!directory || depth > kDeepest) return;
  if (depth == 0 || !real_path(path + "/HEAD").empty()) {
    found.push_back(path);
    return add_git_directories(path + "/modules", found, depth + 1);
  }
  for (const std::string& name : list_directory(directory.get()))
    add_git_directories(join_path(path, name), found, depth + 1);
}

std::set<std::string> git_directories_of(const std::string& workspace,
                                         const std::set<std::string>& inner) {
  if (workspace.empty()) return {};
  std::vector<std::string> found;
  if (!real_path(workspace + "/.git").empty()) {
    const store::GitDirectories main = store::find_git_directories(workspace);
    add_git_directories(main.common, found);
    if (main.own != main.common) add_git_directories(main.own + "/modules", found, 1);
  }
  for (const std::string& directory : inner) {
    if (path_within(directory, workspace) && real_path(directory) == directory)
      found.push_back(directory);
  }
  return {found.begin(), found.end()};
}

}  // namespace

KeptRefs KeptRefs::find(const policies::FilePolicy& files, const Context& context) {
  KeptRefs kept;
  const bool is_copy = files.mode == policies::WorkspaceMode::kCopy;
  if ((!is_copy && files.mode != policies::WorkspaceMode::kReadOnly) || !files.image_folder.empty())
    return kept;
  const Caller& caller = context.caller;
  const std::set<std::string> inner = ApplyHistory(context).repositories_with_kept_refs();
  std::vector<std::string> with_reftables;
  {
    const AsCaller as_caller(caller);
    for (const std::string& directory :
         git_directories_of(real_path(caller.expand(files.workspace.path)), inner)) {
      std::string loose = real_path(directory + "/refs/stockade");
      if (is_copy && !loose.empty()) kept.directories.push_back(std::move(loose));
      if (!is_copy) kept.repositories.try_emplace(directory);
      if (!real_path(directory + "/reftable").empty()) with_reftables.push_back(directory);
    }
  }
  for (const std::string& directory : with_reftables) {
    const HostGit::Outcome listing = HostGit(caller, files)
                                         .run(directory, {"--git-dir=" + directory, "for-each-ref",
                                                          "--format=%(refname)", "refs/stockade"});
    for (const std::string_view name : split(listing.output, '\n'))
      kept.repositories[directory].emplace_back(name);
  }
  return kept;
}

}  // namespace stockade::engine
