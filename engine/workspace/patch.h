#pragma once

#include <functional>
#include <string>

#include "engine/workspace/review.h"

namespace stockade::engine {

struct PatchOptions {
  std::function<bool(const Review::Item&)> includes;  // If null, every chosen change is included.
  bool is_all_text = false;  // The patch is for reading, so no file is encoded as binary.
};

// Returns the chosen changes as a patch for `git apply`, against the base.
// The patch leaves out git's own data, and empty directories, which a patch cannot hold.
std::string patch_of(const Review& review, const PatchOptions& options = {});

}  // namespace stockade::engine
