#include "engine/run/credential_files.h"

#include <algorithm>
#include <climits>

#include "base/clock.h"
#include "base/glob.h"
#include "base/os/links.h"
#include "base/path.h"
#include "base/text.h"
#include "engine/git/host_git.h"
#include "policies/credential_shapes.h"
#include "policies/document.h"
#include "store/files/git_index.h"
#include "store/files/task_stacks.h"
#include "store/files/turns.h"
#include "store/files/worktree.h"
#include "store/store.h"

namespace stockade::engine {
namespace {

constexpr int kDeepestInGit = 16;

// Walks a workspace for candidates, and then keeps those that git does not track and that pass
// their test.
class CredentialSearch {
 public:
  // Returns a set that has each of `paths` that the repository tracks.
  using FindTracked = std::function<std::set<std::string>(const std::string& repository,
                                                          const std::set<std::string>& paths)>;

  CredentialSearch(const store::HostTree& tree, const Caller& caller, CredentialFiles& found)
      : tree_(tree), caller_(caller), found_(found) {}

  // `repository` is that of a linked worktree, or "".
  void run(const std::string& repository, const FindTracked& find_tracked) {
    {
      const AsCaller as_caller(caller_);
      walk(found_.workspace, found_.workspace, 0);
      if (!repository.empty()) look_at_git_directory(repository);
    }
    std::set<std::string> paths;
    for (const Candidate& file : candidates_) paths.insert({file.path, file.real});
    std::set<std::string> tracked;
    for (const std::string& top : repositories_) tracked.merge(find_tracked(top, paths));
    const AsCaller as_caller(caller_);
    for (const Candidate& file : candidates_) {
      // What a tracked link leads to is judged under the link's name.
      if (!tracked.contains(file.real) && is_credential(file.real, file.test))
        found_.hidden.insert(tracked.contains(file.path) ? file.real : file.path);
    }
  }

 private:
  struct Candidate {
    std::string path;
    std::string real;
    policies::CredentialTest test;
  };
  using Name = store::HostTree::Name;

  // A base has an empty, closed copy of another user's unreadable file, which holds no secret.
  bool is_closed(const std::string& path) const {
    const std::optional<struct stat> status = tree_.status(path);
    if (!status || !is_closed_to_owner(*status, caller_.uid)) return false;
    const std::optional<struct stat> on_host = store::HostTree().status(path);
    return !on_host || on_host->st_uid == caller_.uid;
  }

  std::vector<Name> list(const std::string& directory) const try {
    if (is_closed(directory)) {
      found_.hidden.insert(directory);  // It cannot be searched, and a task could open it.
      return {};
    }
    return tree_.list(directory).value_or(std::vector<Name>());
  } catch (const Error& error) {
    if (error.code() != ENAMETOOLONG && error.code() != ENOTCONN) throw;
    return {};
  }

  // Lists the files that need a closer look, and the repositories that hold them.
  void walk(const std::string& directory, std::string repository, int depth) {
    if (depth > kMaxTreeDepth) return;
    const std::vector<Name> entries = list(directory);
    if (const auto git = std::ranges::find(entries, ".git", &Name::name); git != entries.end()) {
      repository = directory;
      if (S_ISDIR(git->type)) look_at_git_directory(join_path(directory, ".git"));
    }
    const std::string directory_name = base_name(directory);
    for (const auto& [name, type] : entries) {
      if (name == ".git") continue;
      const std::string path = join_path(directory, name);
      if (S_ISDIR(type) && !policies::is_package_directory(name)) walk(path, repository, depth + 1);
      if (!S_ISREG(type) && !S_ISLNK(type)) continue;
      const auto test = policies::credential_test_for(lower_case(name), directory_name);
      if (!test || path.size() >= PATH_MAX) continue;
      repositories_.insert(repository);
      std::string real = S_ISLNK(type) ? tree_.real_path(path) : path;
      if (!real.empty()) candidates_.push_back({path, std::move(real), *test});
    }
  }

  void look_at_git_directory(const std::string& directory, int depth = 0) {
    if (depth == kDeepestInGit) return;
    const std::vector<Name> entries = list(directory);
    const bool is_repository = std::ranges::count(entries, "HEAD", &Name::name) > 0;
    for (const auto& [name, type] : entries) {
      const std::string path = join_path(directory, name);
      if (S_ISREG(type) && policies::is_git_credential_store(name)) {
        found_.hidden.insert(path);
      } else if (policies::is_git_setting(name)) {
        look_at_git_file(path);
      }
      if (is_repository && name == "logs") look_at_reflogs(path, depth);
      if (S_ISDIR(type) && (!is_repository || is_among(name, "modules worktrees")))
        look_at_git_directory(path, depth + 1);
    }
  }

  void look_at_git_file(const std::string& path) {
    if (is_closed(path)) found_.hidden.insert(path);
    const std::string text = tree_.read(path);
    if (std::string clean = policies::without_credentials(text); clean != text) {
      found_.hidden.insert(path);
      found_.substitutes[path] = std::move(clean);
    }
  }

  void look_at_reflogs(const std::string& directory, int depth) {
    for (const auto& [name, type] : list(directory)) {
      const std::string path = join_path(directory, name);
      if (S_ISDIR(type) && depth < kDeepestInGit) look_at_reflogs(path, depth + 1);
      if (S_ISREG(type) && (is_closed(path) || policies::has_password(tree_.read(path))))
        look_at_git_file(path);
    }
  }

  bool is_credential(const std::string& real, policies::CredentialTest test) const {
    const std::optional<struct stat> status = tree_.status(real);
    return status && S_ISREG(status->st_mode) &&
           (is_closed(real) ||
            policies::passes(test, [&](size_t limit) { return tree_.read(real, limit); }));
  }

  const store::HostTree& tree_;
  const Caller& caller_;
  CredentialFiles& found_;
  std::vector<Candidate> candidates_;
  std::set<std::string> repositories_;
};

// Each entry is a tag, a space and the path. Git does not look at the content of a file whose tag
// is not "H". A repository that git cannot read tracks nothing.
std::set<std::string> tracked_on_host(const HostGit& git, const std::string& repository) {
  std::set<std::string> tracked;
  const std::string listing = git.ask(repository, {"ls-files", "-z", "-v"}).output;
  for (const std::string_view entry : split(listing, '\0')) {
    if (entry.starts_with("H ") || entry.starts_with("M "))
      tracked.insert(join_path(repository, entry.substr(2)));
  }
  return tracked;
}

void search_host(const Caller& caller, const policies::FilePolicy& files, CredentialFiles& found) {
  const std::string repository = [&] {
    const AsCaller as_caller(caller);
    return store::repository_of_worktree(open_at(AT_FDCWD, found.workspace, O_PATH).get(),
                                         found.workspace);
  }();
  const HostGit git(caller, files);
  const store::HostTree host;
  CredentialSearch(host, caller, found).run(repository, [&](const std::string& top, const auto&) {
    return tracked_on_host(git, top);
  });
}

// A later run sees the earlier one's base, which may have what the host has since removed.
void search_bases(const Caller& caller, const store::TaskRecord& earlier,
                  const store::Definition& definition, CredentialFiles& found) {
  store::HostTree tree;
  std::string repository;
  for (const store::CopiedRoot& root : definition.roots) {
    const auto stack = definition.stacks.find(root.layer);
    if (stack == definition.stacks.end()) continue;
    tree.add_base(root.source, store::base_view_of(earlier, definition, root.layer),
                  stack->second.left_out);
    if (root.is_repository && repository.empty()) repository = root.source;
  }
  if (!tree.has_bases()) return;
  CredentialSearch(tree, caller, found)
      .run(repository, [&](const std::string& top, const std::set<std::string>& paths) {
        const AsCaller as_caller(caller);
        return store::tracked_among(tree, top, paths);
      });
  // Otherwise the host's later settings would take the place of the base's.
  const AsCaller as_caller(caller);
  for (auto& [path, text] : found.substitutes) {
    if (tree.status(path)) text = policies::without_credentials(tree.read(path));
  }
}

bool is_covered_by(const std::set<std::string>& patterns, std::string path,
                   const std::string& workspace, const Caller& caller) {
  for (; path.size() > 1; path = parent_path(path)) {
    const std::optional<std::string> relative = path_within(path, workspace);
    for (const std::string& pattern : patterns) {
      const bool is_absolute = pattern.starts_with('/') || pattern.starts_with('~');
      if (is_absolute ? matches(caller.expand(pattern), path)
                      : relative && matches(pattern, *relative))
        return true;
    }
  }
  return false;
}

// Whether the earlier task wrote its own version of the file. Hiding the host's file would not hide
// that version, and would keep it from being applied.
bool has_own_version(const store::TaskRecord& earlier, const store::Definition& definition,
                     const std::string& path) {
  return std::ranges::any_of(definition.roots, [&](const store::CopiedRoot& root) {
    const std::optional<std::string> relative = path_within(path, root.source);
    if (!relative || is_hidden(root.hidden, *relative)) return false;
    return store::own_view_of(earlier, earlier.layers().get(), root.layer)
        .find(*relative)
        .has_value();
  });
}

bool had_a_provider(const store::Definition& definition) {
  policies::Policy policy;
  policies::merge_document(policy, definition.policy, "the task's policy");
  return !policy.providers.empty() || !policy.providers_if_present.empty();
}

std::string list_of_names(const std::vector<std::string>& paths, const std::string& workspace) {
  constexpr size_t kMostNamed = 20;
  std::vector<std::string> names;
  for (size_t index = 0; index < std::min(kMostNamed, paths.size()); ++index)
    names.push_back(path_within(paths[index], workspace).value_or(paths[index]));
  return join(names, ", ") +
         (paths.size() > kMostNamed ? format(" and {} more", paths.size() - kMostNamed) : "");
}

}  // namespace

CredentialFiles CredentialFiles::find(const Context& context, const policies::FilePolicy& files,
                                      const std::string& origin_id, int64_t origin_turn) {
  CredentialFiles found;
  if (files.mode == policies::WorkspaceMode::kNone || !files.image_folder.empty()) return found;
  const Caller& caller = context.caller;
  found.searched_at = now_nanoseconds();
  {
    const AsCaller as_caller(caller);
    found.workspace = real_path(caller.expand(files.workspace.path));
  }
  if (found.workspace.empty()) return found;
  search_host(caller, files, found);

  std::optional<store::TaskRecord> earlier =
      origin_id.empty() ? std::nullopt : context.store().open_task(origin_id);
  if (earlier && origin_turn != 0) earlier = store::open_turn(*earlier, origin_turn);
  const store::Definition definition = earlier ? earlier->definition() : store::Definition();
  if (earlier) search_bases(caller, *earlier, definition, found);
  for (const std::string& path : std::set(found.hidden)) {
    const bool is_hidden_anyway = is_covered_by(files.hide, path, found.workspace, caller);
    if (!is_hidden_anyway && !is_covered_by(files.expose, path, found.workspace, caller)) {
      if (!earlier || !has_own_version(*earlier, definition, path)) continue;
      if (!had_a_provider(definition)) {
        const std::string name = path_within(path, found.workspace).value_or(path);
        throw Error(
            format("task {} has its own version of the credential file {}, which cannot be hidden "
                   "from a provider",
                   origin_id, name),
            format("add --expose {}, or apply the task and start a new one", shell_quoted(name)));
      }
    }
    if (!is_hidden_anyway) found.exposed.insert(path);
    found.hidden.erase(path);
    found.substitutes.erase(path);
  }
  return found;
}

std::vector<std::string> CredentialFiles::notices() const {
  std::vector<std::string> whole;
  std::vector<std::string> in_part;
  for (const std::string& path : hidden) {
    auto& list = substitutes.contains(path) ? in_part : whole;
    list.push_back(path);
  }
  std::vector<std::string> lines;
  if (!whole.empty()) {
    lines.push_back(
        format("credential files were hidden from the task, since it has a provider: {}; "
               "--expose PATTERN shows them",
               list_of_names(whole, workspace)));
  }
  if (!in_part.empty()) {
    lines.push_back(
        format("passwords and tokens were hidden from the task in {}; --expose PATTERN shows them",
               list_of_names(in_part, workspace)));
  }
  return lines;
}

}  // namespace stockade::engine
