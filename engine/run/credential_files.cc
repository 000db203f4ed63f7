#include "engine/run/credential_files.h"

#include <dirent.h>
#include <re2/re2.h>
#include <unistd.h>

#include <algorithm>
#include <memory>

#include "base/glob.h"
#include "base/os/links.h"
#include "base/path.h"
#include "base/text.h"
#include "engine/git/host_git.h"
#include "engine/run/credential_shapes.h"
#include "policies/document.h"
#include "store/files/git_head.h"
#include "store/files/task_stacks.h"
#include "store/files/worktree.h"
#include "store/store.h"

namespace stockade::engine {
namespace {

constexpr size_t kLargestCredentialFile = 256 << 10;
constexpr int kDeepestInGit = 16;

// Installed packages ship keys for their own tests, and break without their files.
constexpr std::string_view kPackageDirectories =
    "node_modules site-packages dist-packages __pycache__";

// Walks a workspace for candidates, and then keeps those that git does not track and that pass
// their test.
class CredentialSearch {
 public:
  CredentialSearch(const HostGit& git, CredentialFiles& found) : git_(git), found_(found) {}

  // Lists the files that need a closer look, under the directory whose repository holds them.
  void walk(const std::string& directory, std::string repository, int depth) {
    const std::unique_ptr<DIR, int (*)(DIR*)> stream(opendir(directory.c_str()), closedir);
    if (!stream || depth > kMaxTreeDepth) return;
    if (struct stat status{};
        fstatat(dirfd(stream.get()), ".git", &status, AT_SYMLINK_NOFOLLOW) == 0) {
      repository = directory;
      if (S_ISDIR(status.st_mode)) look_at_git_directory(join_path(directory, ".git"));
    }
    const std::string directory_name = base_name(directory);
    while (const dirent* entry = readdir(stream.get())) {
      const std::string name = lower_case(entry->d_name);
      if (is_among(entry->d_name, ". .. .git")) continue;
      const std::string path = join_path(directory, entry->d_name);
      struct stat status{};
      if (entry->d_type == DT_UNKNOWN && lstat(path.c_str(), &status) < 0) continue;
      const int type = entry->d_type == DT_UNKNOWN ? IFTODT(status.st_mode) : entry->d_type;
      if (type == DT_DIR) {
        if (!is_among(name, kPackageDirectories)) walk(path, repository, depth + 1);
      } else if (type == DT_REG || type == DT_LNK) {
        if (const std::optional<CredentialTest> test = credential_test_for(name, directory_name))
          candidates_[repository].emplace_back(path, *test);
      }
    }
  }

  void look_at_git_directory(const std::string& directory, int depth = 0) {
    const bool is_repository = access(join_path(directory, "HEAD").c_str(), F_OK) == 0;
    const Fd listed(open(directory.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
    if (!listed || depth == kDeepestInGit) return;
    for (const std::string& name : list_directory(listed.get())) {
      const std::optional<struct stat> status = status_at(listed.get(), name);
      // As with "credential.helper = store --file .git/credentials".
      if (status && S_ISREG(status->st_mode) && name.find("credential") != std::string::npos) {
        found_.hidden.insert(join_path(directory, name));
      } else if (name.starts_with("config") || name == "FETCH_HEAD") {
        look_at_git_file(join_path(directory, name));
      }
      // `git pull URL` writes its arguments to the reflog.
      if (is_repository && name == "logs") look_at_reflogs(join_path(directory, name), depth);
      if (status && S_ISDIR(status->st_mode) &&
          (!is_repository || is_among(name, "modules worktrees")))
        look_at_git_directory(join_path(directory, name), depth + 1);
    }
  }

  void test_candidates(const Caller& caller) {
    std::set<std::string> tracked;
    for (const auto& [repository, files] : candidates_) {
      // Each entry is a tag, a space and the path. Git does not look at the content of a file whose
      // tag is not "H". A repository that git cannot read tracks nothing.
      const std::string listing = git_.ask(repository, {"ls-files", "-z", "-v"}).output;
      for (const std::string_view entry : split(listing, '\0')) {
        if (entry.starts_with("H ") || entry.starts_with("M "))
          tracked.insert(join_path(repository, entry.substr(2)));
      }
    }
    const AsCaller as_caller(caller);
    for (const auto& [repository, files] : candidates_) {
      for (const auto& [path, test] : files) {
        if (tracked.contains(path) && !is_link(path)) continue;
        const std::string real = real_path(path);
        // What a tracked link leads to is judged under the link's name.
        if (!real.empty() && !tracked.contains(real) && is_credential(real, test))
          found_.hidden.insert(tracked.contains(path) ? real : path);
      }
    }
  }

 private:
  void look_at_git_file(const std::string& path) {
    const std::string text = store::read_small_file(path);
    if (std::string clean = without_credentials(text); clean != text) {
      found_.hidden.insert(path);
      found_.substitutes[path] = std::move(clean);
    }
  }

  void look_at_reflogs(const std::string& path, int depth) {
    static const RE2 password(R"(://[^/\s":@]*:[^/\s"]*@)", RE2::Latin1);
    const Fd listed(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
    if (!listed && RE2::PartialMatch(store::read_small_file(path), password))
      look_at_git_file(path);
    if (!listed || depth == kDeepestInGit) return;
    for (const std::string& name : list_directory(listed.get()))
      look_at_reflogs(join_path(path, name), depth + 1);
  }

  static bool is_link(const std::string& path) {
    struct stat status{};
    return lstat(path.c_str(), &status) == 0 && S_ISLNK(status.st_mode);
  }

  static bool is_credential(const std::string& real, CredentialTest test) {
    struct stat status{};
    if (stat(real.c_str(), &status) < 0 || !S_ISREG(status.st_mode)) return false;
    if (test == CredentialTest::kAnything) return true;
    if (std::cmp_greater(status.st_size, kLargestCredentialFile)) return false;
    const std::string text = store::read_small_file(real);
    return has_private_key(text) || (test == CredentialTest::kTokenOrPrivateKey && has_token(text));
  }

  const HostGit& git_;
  CredentialFiles& found_;
  std::map<std::string, std::vector<std::pair<std::string, CredentialTest>>> candidates_;
};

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
                                      const std::string& origin_id) {
  CredentialFiles found;
  if (files.mode == policies::WorkspaceMode::kNone || !files.image_folder.empty()) return found;
  const Caller& caller = context.caller;
  const HostGit git(caller, files);
  CredentialSearch search(git, found);
  {
    const AsCaller as_caller(caller);
    found.workspace = real_path(caller.expand(files.workspace.path));
    if (found.workspace.empty()) return found;
    search.walk(found.workspace, found.workspace, 0);
    const std::string repository = store::repository_of_worktree(
        open_at(AT_FDCWD, found.workspace, O_PATH).get(), found.workspace);
    if (!repository.empty()) search.look_at_git_directory(repository);
  }
  search.test_candidates(caller);

  const std::optional<store::TaskRecord> earlier =
      origin_id.empty() ? std::nullopt : context.store().open_task(origin_id);
  const store::Definition definition = earlier ? earlier->definition() : store::Definition();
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
