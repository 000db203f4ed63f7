#pragma once

#include <set>
#include <string>

#include "common/caller.h"
#include "common/hidden_paths.h"

namespace stockade {

// What the patterns match now. A relative pattern starts at `base`; "*", "?" and "[...]" match
// within a name, and "**" any number of directories. With a link goes what it leads to.
// Call it with the caller's ids.
HiddenPaths expand_hidden(const std::set<std::string>& patterns, const std::string& base,
                          const Caller& caller);

}  // namespace stockade
