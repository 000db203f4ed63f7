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
#include "policies/document.h"
#include "store/files/git_head.h"
#include "store/files/worktree.h"
#include "store/store.h"

namespace stockade::engine {
namespace {

constexpr size_t kLargestCredentialFile = 256 << 10;
constexpr int kDeepestInGit = 16;

// Installed packages ship keys for their own tests, and break without their files.
constexpr std::string_view kPackageDirectories =
    "node_modules site-packages dist-packages __pycache__";
// The names below are in lower case.
constexpr std::string_view kTemplateWords =
    "example examples sample template tmpl dist defaults schema";
constexpr std::string_view kSecretNames =
    ".envrc .flaskenv .dev.vars .netrc _netrc .git-credentials .pgpass .vault-token .dockercfg "
    "master.key "
    "credentials.toml credentials.tfrc.json id_rsa id_dsa id_ecdsa id_ed25519";
constexpr std::string_view kKeyStoreExtensions = "p12 pfx jks keystore ppk";
// Settings of package managers and clouds, which are hidden only if they hold a token.
constexpr std::string_view kSettingsNames =
    ".npmrc .yarnrc .yarnrc.yml .pypirc pip.conf pip.ini uv.toml auth.json auth.toml bunfig.toml "
    "settings.xml gradle.properties nuget.config .terraformrc .condarc .gemrc credentials "
    "credentials.json kubeconfig";
constexpr std::string_view kSettingsDirectories = ".docker .bundle .cargo .kube .aws";
// Files with these extensions, or with none, are read to see whether they are private keys.
constexpr std::string_view kKeyExtensions = "pem key priv private p8 pk8 asc crt txt json bak old";

std::string_view extension_of(std::string_view name) {
  const size_t dot = name.rfind('.');
  return dot == std::string_view::npos || dot == 0 ? std::string_view() : name.substr(dot + 1);
}

bool is_environment_file(const std::string& name) {
  static const RE2 shape(R"([#.]?\.env(?:rc)?(?:[#._~-].*)?|.+\.env|.*env\.local)", RE2::Latin1);
  static const RE2 source(R"(.*\.(?:[cm]?[jt]s|py|rb|md))", RE2::Latin1);
  if (name.find("env") == std::string::npos || !RE2::FullMatch(name, shape) ||
      RE2::FullMatch(name, source))
    return false;
  std::string words = name;
  std::ranges::replace_if(words, [](char c) { return c == '-' || c == '_'; }, '.');
  return std::ranges::none_of(split(words, '.'),
                              [](std::string_view word) { return is_among(word, kTemplateWords); });
}

bool is_secret_by_name(const std::string& name) {
  const bool is_public_store =
      name.starts_with("debug.") || name.find("trust") != std::string::npos;
  return is_environment_file(name) || is_among(name, kSecretNames) ||
         (is_among(extension_of(name), kKeyStoreExtensions) && !is_public_store);
}

// A value that only names a variable, as ${NPM_TOKEN} does, is no token.
bool has_token(const std::string& text) {
  static const RE2 token(
      R"re((?i)(?:token|passw(?:or)?d|secret\w*|_auth|authident|"auth|api_?key|key-data)["']?[ \t]*(?:[=:>]|value=|[ \t]")[ \t]*["']?[^\s"'$<%{])re"
      R"re(|://[^/\s:@]*:[^/\s$%@][^/\s@]*@|"(?:\w+-(?:oauth|token)|bearer)"\s*:\s*\{\s*"|BUNDLE_\w+: "[^":/]+:[^"/]+")re",
      RE2::Latin1);
  return RE2::PartialMatch(text, token);
}

bool has_private_key(const std::string& text) {
  static const RE2 key(
      R"((?m)(?:^\s*|"private_?[kK]ey"\s*:\s*")-----BEGIN [A-Z0-9 ]*PRIVATE KEY|^AGE-SECRET-KEY-)",
      RE2::Latin1);
  return text.find("KEY") != std::string::npos && RE2::PartialMatch(text, key);
}

// A long user name in a URL with no password is a token.
std::string without_credentials(std::string settings) {
  static const RE2 in_url(R"((?i)(https?://)[^/\s"@]{16,}@|(://)[^/\s":@]*:[^/\s"]*@)",
                          RE2::Latin1);
  static const RE2 setting(
      R"((?im)(^|\])[ \t]*(?:extraheader|[\w-]*(?:pass|password|token))[ \t]*=.*$)"
      R"(|(^|\])[ \t]*helper[ \t]*=.*password=[^$\s].*$)",
      RE2::Latin1);
  static const RE2 in_proxy(R"((?i)(proxy[ \t]*=[ \t]*"?)[^/\s":@]*:[^/\s"]*@)", RE2::Latin1);
  RE2::GlobalReplace(&settings, in_proxy, R"(\1)");
  RE2::GlobalReplace(&settings, in_url, R"(\1\2)");
  RE2::GlobalReplace(&settings, setting, R"(\1\2)");
  return settings;
}

class Search {
 public:
  Search(const HostGit& git, CredentialFiles& found) : git_(git), found_(found) {}

  // Lists the files that need a closer look, under the directory whose repository holds them.
  void walk(const std::string& directory, std::string repository, int depth) {
    const std::unique_ptr<DIR, int (*)(DIR*)> stream(opendir(directory.c_str()), closedir);
    if (!stream || depth > kMaxTreeDepth) return;
    if (struct stat status{};
        fstatat(dirfd(stream.get()), ".git", &status, AT_SYMLINK_NOFOLLOW) == 0) {
      repository = directory;
      if (S_ISDIR(status.st_mode)) look_at_git_directory(join_path(directory, ".git"));
    }
    const bool holds_settings = is_among(base_name(directory), kSettingsDirectories);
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
        consider(repository, path, name, holds_settings);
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

  void judge(const Caller& caller) {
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
  enum class Test : uint8_t { kNone, kToken, kPrivateKey };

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

  static bool is_credential(const std::string& real, Test test) {
    struct stat status{};
    if (stat(real.c_str(), &status) < 0 || !S_ISREG(status.st_mode)) return false;
    if (test == Test::kNone) return true;
    if (std::cmp_greater(status.st_size, kLargestCredentialFile)) return false;
    const std::string text = store::read_small_file(real);
    return has_private_key(text) || (test == Test::kToken && has_token(text));
  }

  void consider(const std::string& repository, const std::string& path, const std::string& name,
                bool is_among_settings) {
    const std::string_view extension = extension_of(name);
    if (is_secret_by_name(name)) {
      candidates_[repository].emplace_back(path, Test::kNone);
    } else if (is_among(name, kSettingsNames) ||
               (is_among_settings && name.starts_with("config"))) {
      candidates_[repository].emplace_back(path, Test::kToken);
    } else if (extension.empty() || is_among(extension, kKeyExtensions) ||
               name.starts_with("id_") || name.find("key") != std::string::npos) {
      candidates_[repository].emplace_back(path, Test::kPrivateKey);
    }
  }

  const HostGit& git_;
  CredentialFiles& found_;
  std::map<std::string, std::vector<std::pair<std::string, Test>>> candidates_;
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

// To hide the host's file would not hide that version, and would keep it from being applied.
bool has_own_version(const store::TaskRecord& earlier, const store::Definition& definition,
                     const std::string& path) {
  return std::ranges::any_of(definition.roots, [&](const store::CopiedRoot& root) {
    const std::optional<std::string> relative = path_within(path, root.source);
    if (!relative || is_hidden(root.hidden, *relative)) return false;
    Fd layer = descend(earlier.layers().get(), root.layer);
    return layer && store::View(std::move(layer), Caller()).find(*relative);
  });
}

bool had_a_provider(const store::Definition& definition) {
  policies::Policy policy;
  policies::merge_document(policy, definition.policy, "the task's policy");
  return !policy.providers.empty() || !policy.providers_if_present.empty();
}

std::string listed(const std::vector<std::string>& paths, const std::string& workspace) {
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
  Search search(git, found);
  {
    const AsCaller as_caller(caller);
    found.workspace = real_path(caller.expand(files.workspace.path));
    if (found.workspace.empty()) return found;
    search.walk(found.workspace, found.workspace, 0);
    const std::string repository = store::repository_of_worktree(
        open_at(AT_FDCWD, found.workspace, O_PATH).get(), found.workspace);
    if (!repository.empty()) search.look_at_git_directory(repository);
  }
  search.judge(caller);

  const std::optional<store::TaskRecord> earlier =
      origin_id.empty() ? std::nullopt : store::Store(context.home.state).open_task(origin_id);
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
  for (const std::string& path : hidden)
    (substitutes.contains(path) ? in_part : whole).push_back(path);
  std::vector<std::string> lines;
  if (!whole.empty()) {
    lines.push_back(
        format("credential files were hidden from the task, since it has a provider: {}; "
               "--expose PATTERN shows them",
               listed(whole, workspace)));
  }
  if (!in_part.empty()) {
    lines.push_back(
        format("passwords and tokens were hidden from the task in {}; --expose PATTERN shows them",
               listed(in_part, workspace)));
  }
  return lines;
}

}  // namespace stockade::engine
