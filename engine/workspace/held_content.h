#pragma once

#include <map>
#include <set>
#include <string>

#include "engine/workspace/review.h"

namespace stockade::engine {

// Finds the chosen changes that discard a file and could lose content, because the task may have
// moved, packed or converted the file to a path that is held back: `gzip data.csv`, where git
// ignores *.gz. Gives that path by the deletion's index among the review's items.
//
// No test can tell every form of a file. So where git has the content, it takes a sign: the same
// bytes, a related name, a rename or an archive. Where the host's file is the only copy, any held
// file that could have it counts, but for the caches and products of build tools.
std::map<size_t, std::string> find_deletions_of_held_content(const Review& review);

// Finds the new, ignored files that hold the only other copy of a file that a chosen change
// overwrites: `sed -i.bak` on an untracked file, where git ignores *.bak. Gives their indexes.
std::set<size_t> find_ignored_backups(const Review& review);

}  // namespace stockade::engine
