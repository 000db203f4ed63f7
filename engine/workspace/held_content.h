#pragma once

#include <map>
#include <set>
#include <string>

#include "engine/workspace/review.h"

namespace stockade::engine {

// Finds the chosen deletions that could lose content, because the task may have moved, packed or
// converted the file to a path that is held back. An example is `gzip data.csv`, where git ignores
// *.gz. Maps each deletion's index among the review's items to that held path.
//
// No test can recognise every form of a file. If git has the deleted content, a held file counts
// only with a sign: the same bytes, a related name, a rename or an archive. If the host's file is
// the only copy, any held file that could contain it counts, except the caches and products of
// build tools.
std::map<size_t, std::string> find_deletions_of_held_content(const Review& review);

// Finds the new, ignored files that hold the only other copy of a file that a chosen change
// overwrites. An example is `sed -i.bak` on an untracked file, where git ignores *.bak. Returns
// their indexes among the review's items.
std::set<size_t> find_ignored_backups(const Review& review);

}  // namespace stockade::engine
