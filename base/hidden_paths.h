#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "base/value.h"

namespace stockade {

enum class Hide : uint8_t {
  kContents,  // A directory shows as empty.
  kWhole,
};

// Host paths that the task must not see. No parent of one is a link.
using HiddenPaths = std::map<std::string, Hide>;

Value to_value(const HiddenPaths& hidden);
HiddenPaths hidden_paths_from(const Value& value);

// Those strictly beneath `directory`, relative to it, less any that another one hides already.
// The key is "" if all of the directory's contents are hidden.
HiddenPaths hidden_within(const HiddenPaths& hidden, const std::string& directory);

// Whether `path` itself is hidden.
bool is_hidden(const HiddenPaths& hidden, const std::string& path);

}  // namespace stockade
