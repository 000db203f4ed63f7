#pragma once

#include <string>
#include <vector>

#include "client/changes/review.h"

namespace stockade {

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

Comparison compare_with_host(const Review& review);

}  // namespace stockade
