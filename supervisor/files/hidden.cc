#include "supervisor/files/hidden.h"

#include <unistd.h>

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
  PatternMatcher(const std::string& pattern, const std::string& base, const Caller& caller,
                 const store::HostTree& tree)
      : tree_(tree) {
    const std::vector<std::string_view> parts = split(pattern, '/');
    if (pattern.starts_with('/')) {
      match("/", parts);
    } else if (parts.front() != "~") {
      match(base, Parts(parts).subspan(parts.front() == "." ? 1 : 0));
    } else if (const std::string home = real_path(caller.home); !home.empty()) {
      match(home, Parts(parts).subspan(1));
    }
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
    for (const auto& [name, type] : names_in(directory)) {
      const std::string path = join_path(directory, name);
      if (part == "**") {
        if (S_ISDIR(type)) match(path, parts);
      } else if (name == part || matches_name(part, name)) {
        follow(path, parts.subspan(1));
      }
    }
  }

  // 0 for what the caller cannot reach, which the task cannot reach either.
  mode_t type_of(const std::string& path) const {
    const std::optional<struct stat> status = tree_.status(path);
    return status ? status->st_mode : 0;
  }

  void follow(const std::string& path, Parts rest) {
    const mode_t type = type_of(path);
    if (type == 0 && errno == ENOENT && searched.empty()) missing = path;
    if (type == 0 && errno == EACCES) add_closed_directory_on(path);
    if (type != 0 && rest.empty()) add(path, Hide::kWhole);
    if (S_ISDIR(type) && !rest.empty()) match(path, rest);
    if (!S_ISLNK(type)) return;
    const std::string target = tree_.real_path(path);
    if (target.empty()) add_closed_directory_on(path);
    if (!target.empty() && (rest.empty() || S_ISDIR(type_of(target)))) match(target, rest);
  }

  void add_closed_directory_on(const std::string& path) {
    const std::string closed = tree_.closed_directory_on(path, geteuid());
    if (!closed.empty()) add(closed, Hide::kWhole);
  }

  // Names in a directory that cannot be listed could still be guessed, so it is hidden whole.
  std::vector<store::HostTree::Name> names_in(const std::string& directory) {
    if (auto names = tree_.list(directory)) return std::move(*names);
    add(directory, Hide::kWhole);
    return {};
  }

  void add(const std::string& path, Hide extent) { add_match(found, path, extent); }

  const store::HostTree& tree_;
};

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

// A frozen base never changes, so a pattern that reaches nothing else holds for the whole run.
bool reaches_only_frozen(const std::string& pattern, const PatternMatcher& matcher,
                         const Grants& grants) {
  const auto holds_pattern = [&](const Grant& grant) {
    return grant.is_frozen && path_within(pattern, as_pattern(grant.source));
  };
  const auto reaches_live = [&](const Grant& grant) {
    return !grant.is_frozen && (may_match_in(pattern, grant.source) ||
                                !hidden_within(matcher.found, grant.source).empty());
  };
  return std::ranges::any_of(grants.list, holds_pattern) && !reaches_system(matcher) &&
         std::ranges::none_of(grants.list, reaches_live);
}

const std::string& start_of_patterns(const Grants& grants, const Caller& caller) {
  return grants.workspace_source.empty() ? caller.directory : grants.workspace_source;
}

HidingPlan search_hidden(const policies::FilePolicy& policy, const Grants& grants,
                         const Caller& caller, const store::HostTree& frozen) {
  const AsCaller as_caller(caller);
  const std::string& base = start_of_patterns(grants, caller);
  const store::HostTree host = grants.with_image_folder({}, caller);
  std::map<std::string, PatternMatcher> patterns;
  HidingPlan hiding;
  for (const auto* list : {&policy.hide, &policy.hide_at_start}) {
    for (const std::string& text : *list) {
      const HiddenPaths& on_host =
          patterns.try_emplace(text, text, base, caller, host).first->second.found;
      const HiddenPaths in_bases =
          frozen.has_bases() ? expand_hidden(text, base, caller, frozen) : HiddenPaths();
      if (on_host.empty() && in_bases.empty()) refuse_foreign_syntax(text);
      for (const HiddenPaths* matches : {&on_host, &in_bases}) {
        for (const auto& [path, extent] : *matches) add_match(hiding.paths, path, extent);
      }
    }
  }
  for (const auto& [text, pattern] : patterns) {
    const bool is_accepted = policy.hide_at_start.contains(text);
    const bool must_hold = policy.hide_by_user.contains(text) && !is_accepted;
    const Grant* holder = writable_holder(pattern, must_hold, grants, hiding.paths);
    if (holder && must_hold) throw cannot_hold(text, *holder);
    if (holder && !is_accepted) {
      hiding.warnings.push_back(
          format("files.hide: {} is matched at the start; if the host replaces it, the task sees "
                 "the new one",
                 text));
    }
    if (must_hold && !pattern.missing.empty()) hiding.missing[pattern.missing] = Hide::kWhole;
    if ((!must_hold || !pattern.searched.empty() || reaches_system(pattern)) &&
        !reaches_only_frozen(absolute_pattern(text, grants, caller), pattern, grants))
      hiding.at_start.push_back(text);
  }
  return hiding;
}

std::optional<std::string> own_match_in(const std::vector<std::string>& patterns,
                                        const store::CopiedRoot& root, const store::View& view,
                                        const store::Node& directory, const std::string& way) {
  check_depth(static_cast<int>(std::ranges::count(way, '/')), way);
  for (const std::string& name :
       directory.base_path == way ? view.own_names(directory) : view.names(directory)) {
    std::string path = join_path(way, name);
    const std::string whole = join_path(root.source, path);
    const auto reaches = [&](const std::string& pattern) { return may_match_in(pattern, whole); };
    if (std::ranges::none_of(patterns, reaches) || is_hidden(root.hidden, path)) continue;
    const std::optional<store::Node> node = view.child(directory, name);
    if (!node) continue;
    const auto names_it = [&](const std::string& pattern) {
      return matches(pattern, whole) ||
             (node->is_link() && path_within(pattern, as_pattern(whole)));
    };
    if (std::ranges::any_of(patterns, names_it)) return path;
    if (!node->is_directory()) continue;
    if (auto found = own_match_in(patterns, root, view, *node, path)) return found;
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> find_own_match(const std::vector<std::string>& patterns,
                                          const store::CopiedRoot& root, const store::View& view) {
  return own_match_in(patterns, root, view, view.root(), "");
}

HiddenPaths expand_hidden(const std::string& pattern, const std::string& base, const Caller& caller,
                          const store::HostTree& tree) {
  return PatternMatcher(pattern, base, caller, tree).found;
}

std::string absolute_pattern(const std::string& pattern, const Grants& grants,
                             const Caller& caller) {
  const Caller anchor{.home = as_pattern(real_path(caller.home)),
                      .directory = as_pattern(start_of_patterns(grants, caller))};
  std::string whole = anchor.expand(pattern);
  for (std::string fixed = parent_path(whole.substr(0, whole.find_first_of("*?[\\")));
       fixed.size() > 1; fixed = parent_path(fixed)) {
    if (const std::string real = real_path(fixed); !real.empty())
      return normal_path(as_pattern(real) + whole.substr(fixed.size()));
  }
  return whole;
}

bool may_match_in(const std::string& pattern, const std::string& directory) {
  const std::vector<std::string_view> parts = split(pattern, '/');
  const std::vector<std::string_view> names = split(directory, '/');
  for (size_t at = 0; at < names.size(); ++at) {
    if (at == parts.size()) return false;
    if (parts[at] == "**") return true;
    if (!matches_name(parts[at], names[at])) return false;
  }
  return true;
}

// The walk may be long, so a child does it.
HidingPlan plan_hiding(const policies::FilePolicy& policy, const Grants& grants,
                       const Caller& caller, const store::HostTree& frozen) {
  if (policy.hide.empty() && policy.hide_at_start.empty()) return {};
  try {
    return from_plain<HidingPlan>(
        in_child([&] { return to_plain(search_hidden(policy, grants, caller, frozen)); }));
  } catch (const Error& error) {
    throw error.at("files.hide");
  }
}

}  // namespace stockade::supervisor
