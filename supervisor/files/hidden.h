#pragma once

#include <string>
#include <vector>

#include "base/hidden_paths.h"
#include "base/os/caller.h"
#include "store/files/host_tree.h"
#include "store/files/root.h"
#include "supervisor/files/grants.h"

namespace stockade::supervisor {

// Returns the paths that a pattern matches in `tree`. A relative pattern starts at `base`. "*", "?"
// and "[...]" match within a name, and "**" matches any number of directories. A link's target
// matches along with the link. Call it with the caller's ids.
HiddenPaths expand_hidden(const std::string& pattern, const std::string& base, const Caller& caller,
                          const store::HostTree& tree);

// Returns the pattern as an absolute one, with the links before its first wildcard resolved. Call
// it with the caller's ids.
std::string absolute_pattern(const std::string& pattern, const Grants& grants,
                             const Caller& caller);
// Returns whether an absolute pattern could match `directory` or something beneath it.
bool may_match_in(const std::string& pattern, const std::string& directory);

// Returns a path that one of the absolute patterns matches and that a task has made, changed or
// moved, if `root` does not hide it. `view` is the task's, and the path is relative to it.
std::optional<std::string> find_own_match(const std::vector<std::string>& patterns,
                                          const store::CopiedRoot& root, const store::View& view);

// What files.hide and files.hide_at_start come to on the host, and in the bases of earlier runs.
struct HidingPlan {
  HiddenPaths paths;
  // For each pattern that the user asked for and that names something missing, the first missing
  // path. An overlay masks these too, in case the host makes them.
  HiddenPaths missing;
  std::vector<std::string> at_start;  // Patterns that may miss what the host makes later.
  std::vector<std::string> warnings;
};

// Throws if a pattern that the user asked for reaches into a writable host directory. Only a mount
// can hide a path there, and the kernel drops that mount when the host replaces the path.
HidingPlan plan_hiding(const policies::FilePolicy& policy, const Grants& grants,
                       const Caller& caller, const store::HostTree& frozen);

}  // namespace stockade::supervisor
