#pragma once

#include <string>
#include <vector>

#include "base/error.h"
#include "base/value.h"

namespace stockade::engine {

class Review;

// A change that cannot be written, most often because that would lose work done on the host.
struct Conflict {
  std::string path;
  std::string reason;
  bool can_be_marked = false;
  std::string cure;  // If the usual one does not fit.

  std::string text() const { return format("conflict: {}: {}", path, reason); }
  Value to_value() const { return Object{{"path", path}, {"reason", reason}}; }
};

Value to_value(const std::vector<Conflict>& conflicts);

// Says what became of an apply that met conflicts. They `are_marked` if it wrote them.
Error conflict_outcome(const std::vector<Conflict>& conflicts, bool are_marked);
// Returns one error of kind kConflict that names every conflict.
Error conflict_error(const std::vector<Conflict>& conflicts, bool are_marked = false);

// Returns the chosen changes, outside git's data, that were not made from what the base has. A
// patch of such a change would undo the host's work.
std::vector<Conflict> lasting_conflicts(const Review& review);

}  // namespace stockade::engine
