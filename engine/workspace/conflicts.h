#pragma once

#include <string>
#include <vector>

#include "engine/workspace/review.h"

namespace stockade::engine {

struct Conflict {
  std::string path;
  std::string reason;
};

// The chosen changes, held against the host as it is now.
struct Comparison {
  struct Pending {
    const Review::Item* item;
    std::optional<struct stat> present;  // What it will replace or remove.
  };
  std::vector<Pending> pending;  // Less those that the host has already.
  std::vector<Conflict> conflicts;
};

// A patch writes nothing, so it needs no writable directory.
enum class Purpose : uint8_t { kApply, kPatch };
Comparison compare_with_host(const Review& review, Purpose purpose = Purpose::kApply);

}  // namespace stockade::engine
