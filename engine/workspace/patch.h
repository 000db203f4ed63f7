#pragma once

#include <functional>
#include <string>

#include "engine/workspace/review.h"

namespace stockade::engine {

// Whether it is chosen, and more than a directory that comes or goes with its contents.
bool is_listed(const Review::Item& item);
// The chosen changes, a line each, with git's own data as one; then what is held back.
std::string as_summary(const Review& review);
// The members "changes" and "held_back".
Object as_json(const Review& review);
std::string held_back_line(const Review::Group& group);

struct PatchOptions {
  std::function<bool(const Review::Item&)> includes;  // Empty for every chosen change.
  bool is_all_text = false;                           // For reading: no file is encoded as binary.
};

// For `git apply`. It is without git's own data, and without empty directories, which a patch
// cannot hold.
std::string as_patch(const Review& review, const PatchOptions& options = {});

// Makes a branch in the host's repository at the task's HEAD. False if it made no commit.
bool take_commits(const Review& review, const std::string& branch, bool is_dry_run);

}  // namespace stockade::engine
