#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "base/value.h"

namespace stockade {

// How much of a path is hidden from a task.
enum class Hide : uint8_t {
  kContents,  // The directory is there, but shows as empty.
  kWhole,
};

// Host paths that a task must not see. No directory on the way to any of them is a link.
using HiddenPaths = std::map<std::string, Hide>;

// Convert to the stored form, and back.
Value to_value(const HiddenPaths& hidden);
HiddenPaths hidden_paths_from(const Value& value);

// Returns the hidden paths beneath `directory`, relative to `directory`. A path beneath another
// hidden path is left out. The key "" means that all of the directory's contents are hidden.
HiddenPaths hidden_within(const HiddenPaths& hidden, const std::string& directory);

// Returns whether `path` is hidden whole, or lies beneath a hidden path.
bool is_hidden(const HiddenPaths& hidden, const std::string& path);

}  // namespace stockade
