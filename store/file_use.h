#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

// What a task did to a file, as a set of bits. A journal spells the bits by their names.
namespace stockade::store::use {

using Bits = uint8_t;
inline constexpr Bits kRead = 1;
inline constexpr Bits kWrite = 2;  // The task may have read the file as well.
inline constexpr Bits kExec = 4;
inline constexpr Bits kDelete = 8;
// Opened to read or write. fanotify tells which only at the close.
inline constexpr Bits kOpen = 16;
inline constexpr auto kNames =
    std::to_array<std::string_view>({"read", "write", "exec", "delete", "open"});

inline std::vector<std::string_view> names_of(Bits bits) {
  std::vector<std::string_view> names;
  for (size_t index = 0; index < kNames.size(); ++index) {
    if (bits >> index & 1) names.push_back(kNames[index]);
  }
  return names;
}

// Returns the bit of that name, or 0 if there is no such name.
inline Bits named(std::string_view name) {
  for (size_t index = 0; index < kNames.size(); ++index) {
    if (kNames[index] == name) return 1 << index;
  }
  return 0;
}

}  // namespace stockade::store::use
