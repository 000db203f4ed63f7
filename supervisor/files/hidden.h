#pragma once

#include <map>
#include <set>
#include <string>

#include "common/caller.h"

namespace stockade {

enum class Hide : uint8_t {
  kContents,  // A directory shows as empty.
  kWhole,
};

// Host paths that the task must not see. No parent of one is a link.
using HiddenPaths = std::map<std::string, Hide>;

// What the patterns match now. A relative pattern starts at `base`; "*", "?" and "[...]" match
// within a name, and "**" any number of directories. With a link goes what it leads to.
// Call it with the caller's ids.
HiddenPaths expand_hidden(const std::set<std::string>& patterns, const std::string& base,
                          const Caller& caller);

// Those strictly beneath `directory`, relative to it, less any that another one hides already.
// The key is "" if all of the directory's contents are hidden.
HiddenPaths hidden_within(const HiddenPaths& hidden, const std::string& directory);

// Whether `path` itself is hidden.
bool is_hidden(const HiddenPaths& hidden, const std::string& path);

}  // namespace stockade
