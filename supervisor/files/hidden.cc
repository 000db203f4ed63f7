#include "supervisor/files/hidden.h"

#include <algorithm>
#include <span>

#include "base/error.h"
#include "base/glob.h"
#include "base/os/links.h"
#include "base/os/process.h"
#include "base/os/tree.h"
#include "base/path.h"
#include "base/plain.h"
#include "base/system_paths.h"
#include "base/text.h"

namespace stockade::supervisor {
namespace {

constexpr size_t kMostMatches = 100'000;

using Parts = std::span<const std::string_view>;

void add_match(HiddenPaths& paths, const std::string& path, Hide extent) {
  paths[path] = std::max(paths[path], extent);
  if (paths.size() > kMostMatches) {
    throw Error(format("more than {} paths match", kMostMatches),
                "name their directories, as DIRECTORY/**");
  }
}

// Matches one pattern.
class PatternMatcher {
 public:
  PatternMatcher(const std::string& pattern, const std::string& base, const Caller& caller) {
    const std::vector<std::string_view> parts = split(pattern, '/');
    if (pattern.starts_with('/')) {
      match("/", parts);
    } else if (parts.front() != "~") {
      match(base, Parts(parts).subspan(parts.front() == "." ? 1 : 0));
    } else if (const std::string home = real_path(caller.home); !home.empty()) {
      match(home, Parts(parts).subspan(1));
    }
    if (found.empty()) refuse_foreign_syntax(pattern);
  }

  HiddenPaths found;
  std::string searched;  // The directory in which the first wildcard applies, if there is one.
  std::string missing;   // The path that is not there, if one is met before any wildcard.

 private:
  // `directory` is a real path.
  void match(const std::string& directory, Parts parts) {
    if (parts.empty()) return add(directory, Hide::kWhole);
    const std::string part(parts.front());
    if (part == "**" && parts.size() == 1) return add(directory, Hide::kContents);
    if (part == "..") return match(parent_path(directory), parts.subspan(1));
    if (part.find_first_of("*?[\\") == std::string::npos) {
      return follow(join_path(directory, part), parts.subspan(1));
    }
    if (searched.empty()) searched = directory;
    if (part == "**") match(directory, parts.subspan(1));
    for (const std::string& name : names_in(directory)) {
      const std::string path = join_path(directory, name);
      if (part == "**") {
        if (S_ISDIR(type_of(path))) match(path, parts);
      } else if (name == part || matches_name(part, name)) {
        follow(path, parts.subspan(1));
      }
    }
  }

  // 0 for what the caller cannot reach, which the task cannot reach either.
  static mode_t type_of(const std::string& path) {
    struct stat status{};
    const int result = lstat(path.c_str(), &status);
    if (result < 0 && (errno == ENOENT || errno == ENOTDIR || errno == EACCES)) return 0;
    check(result, "look at {}", path);
    return status.st_mode;
  }

  void follow(const std::string& path, Parts rest) {
    const mode_t type = type_of(path);
    if (type == 0 && errno == ENOENT && searched.empty()) missing = path;
    if (type != 0 && rest.empty()) add(path, Hide::kWhole);
    if (S_ISDIR(type) && !rest.empty()) match(path, rest);
    if (!S_ISLNK(type)) return;
    const std::string target = real_path(path);
    if (!target.empty() && (rest.empty() || S_ISDIR(type_of(target)))) match(target, rest);
  }

  // Names in a directory that cannot be listed could still be guessed, so it is hidden whole.
  std::vector<std::string> names_in(const std::string& directory) {
    try {
      return list_directory(open_at(AT_FDCWD, directory, O_PATH | O_DIRECTORY).get());
    } catch (const Error& error) {
      if (error.code() != EACCES) throw;
      add(directory, Hide::kWhole);
      return {};
    }
  }

  void add(const std::string& path, Hide extent) { add_match(found, path, extent); }
};

void add_matches_of(HiddenPaths& paths, const PatternMatcher& pattern) {
  for (const auto& [path, extent] : pattern.found) add_match(paths, path, extent);
}

// The writable host directory in which the pattern has a match, or null. With `or_could`, also one
// in which the pattern begins to look.
const Grant* writable_holder(const PatternMatcher& pattern, bool or_could, const Grants& grants,
                             const HiddenPaths& hidden) {
  for (const Grant& grant : grants.list) {
    if (grant.access != Exposure::kWrite || is_hidden(hidden, grant.source)) continue;
    const auto holds = [&](const std::string& path) { return path_within(path, grant.source); };
    if (or_could && (holds(pattern.searched) || holds(pattern.missing))) return &grant;
    for (const auto& [path, extent] : pattern.found) {
      if (holds(path)) return &grant;
    }
  }
  return nullptr;
}

Error cannot_hold(const std::string& pattern, const Grant& grant) {
  return Error(
      format("{} lies in {}, which the task shares with the host: if the host saves or makes it "
             "meanwhile, as an editor does, the task could read it",
             pattern, grant.source),
      format("{}, or move it elsewhere; if the host will leave it alone, use --hide-at-start {}",
             grant.key == "files.workspace" ? "use --mode copy and apply the changes"
                                            : "grant the directory with --copy or --read",
             shell_quoted(pattern)));
}

// These are mounts of the host's own directories, in which only another mount can hide a path.
bool reaches_system(const PatternMatcher& pattern) {
  const auto is_system = [](const std::string& path) {
    const std::string top = path.empty() ? "" : path.substr(1, path.find('/', 1) - 1);
    return top == "etc" || std::ranges::count(kSystemDirectories, top) > 0;
  };
  return is_system(pattern.missing) ||
         std::ranges::any_of(pattern.found, [&](const auto& one) { return is_system(one.first); });
}

HidingPlan search_hidden(const policies::FilePolicy& policy, const Grants& grants,
                         const Caller& caller) {
  const AsCaller as_caller(caller);
  const std::string& base =
      grants.workspace_source.empty() ? caller.directory : grants.workspace_source;
  std::map<std::string, PatternMatcher> patterns;
  HidingPlan hiding;
  for (const auto* list : {&policy.hide, &policy.hide_at_start}) {
    for (const std::string& text : *list)
      add_matches_of(hiding.paths, patterns.try_emplace(text, text, base, caller).first->second);
  }
  for (const auto& [text, pattern] : patterns) {
    const bool is_accepted = policy.hide_at_start.contains(text);
    const bool must_hold = policy.asked_hide.contains(text) && !is_accepted;
    const Grant* holder = writable_holder(pattern, must_hold, grants, hiding.paths);
    if (holder && must_hold) throw cannot_hold(text, *holder);
    if (holder && !is_accepted) {
      hiding.warnings.push_back(
          format("files.hide: {} is matched at the start; if the host replaces it, the task sees "
                 "the new one",
                 text));
    }
    if (must_hold && !pattern.missing.empty()) hiding.missing[pattern.missing] = Hide::kWhole;
    if (!must_hold || !pattern.searched.empty() || reaches_system(pattern))
      hiding.at_start.push_back(text);
  }
  return hiding;
}

}  // namespace

HiddenPaths expand_hidden(const std::string& pattern, const std::string& base,
                          const Caller& caller) {
  return PatternMatcher(pattern, base, caller).found;
}

// The walk may be long, so a child does it.
HidingPlan plan_hiding(const policies::FilePolicy& policy, const Grants& grants,
                       const Caller& caller) {
  if (policy.hide.empty() && policy.hide_at_start.empty()) return {};
  try {
    return from_plain<HidingPlan>(
        in_child([&] { return to_plain(search_hidden(policy, grants, caller)); }));
  } catch (const Error& error) {
    throw error.at("files.hide");
  }
}

}  // namespace stockade::supervisor
