#pragma once

#include <string>

#include "engine/workspace/review.h"

namespace stockade::engine {

// Makes a new branch in the host's repository at the task's HEAD. Returns false, and makes nothing,
// if the task made no commit. A dry run gives the same answer and writes nothing.
//
// Git never opens the task's repository. It fetches from a scratch repository that holds only the
// task's new objects, and checks each object as it would one from an untrusted remote.
bool take_commits(const Review& review, const std::string& branch, bool is_dry_run);

}  // namespace stockade::engine
