#include "engine/git/kept_refs.h"

#include "base/os/links.h"
#include "base/os/tree.h"
#include "base/path.h"
#include "base/text.h"
#include "engine/git/host_git.h"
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

}  // namespace

KeptRefs KeptRefs::find(const policies::FilePolicy& files, const Caller& caller) {
  KeptRefs kept;
  if (files.mode != policies::WorkspaceMode::kCopy || !files.image_folder.empty()) return kept;
  std::vector<std::string> with_reftables;
  {
    const AsCaller as_caller(caller);
    const std::string workspace = real_path(caller.expand(files.workspace.path));
    if (workspace.empty() || real_path(workspace + "/.git").empty()) return kept;
    std::vector<std::string> repositories;
    const store::GitDirectories main = store::find_git_directories(workspace);
    add_git_directories(main.common, repositories);
    if (main.own != main.common) add_git_directories(main.own + "/modules", repositories, 1);
    for (const std::string& directory : repositories) {
      if (std::string loose = real_path(directory + "/refs/stockade"); !loose.empty())
        kept.directories.push_back(std::move(loose));
      if (!real_path(directory + "/reftable").empty()) with_reftables.push_back(directory);
    }
  }
  for (const std::string& directory : with_reftables) {
    const HostGit::Outcome listing = HostGit(caller, files)
                                         .run(directory, {"--git-dir=" + directory, "for-each-ref",
                                                          "--format=%(refname)", "refs/stockade"});
    for (const std::string_view name : split(listing.output, '\n'))
      kept.in_reftables[directory].emplace_back(name);
  }
  return kept;
}

}  // namespace stockade::engine
