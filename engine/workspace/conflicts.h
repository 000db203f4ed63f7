#pragma once

#include <sys/stat.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "engine/workspace/review.h"

namespace stockade::engine {

// A change that cannot be written, most often because that would lose work done on the host.
struct Conflict {
  std::string path;
  std::string reason;

  std::string text() const { return format("conflict: {}: {}", path, reason); }
};

inline constexpr std::string_view kConflictCure =
    "name the other paths, and take these with stockade cp to merge by hand";
// Returns one error of kind kConflict that names every conflict.
Error conflict_error(const std::vector<Conflict>& conflicts);

// A review's chosen changes, compared with the host as it is now.
struct Comparison {
  struct Pending {
    const Review::Item* item;
    std::optional<struct stat> present;  // The host's file that the change will replace or remove.
  };
  std::vector<Pending> pending;
  std::vector<const Review::Item*> done;  // The changes that the host has already.
  std::vector<Conflict> conflicts;
};

// Compares by content: the host must have what the base has, or already what the task wants.
Comparison compare_with_host(const Review& review);

// Returns the chosen changes, outside git's data, that were not made from what the base has. A
// patch of such a change would undo the host's work.
std::vector<Conflict> lasting_conflicts(const Review& review);

}  // namespace stockade::engine
