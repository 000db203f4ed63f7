#pragma once

#include <map>
#include <string>

#include "engine/git/repository.h"

namespace stockade::engine {

// What git's merge makes of two commits. No ref, index or file is touched.
struct MergedTree {
  std::string id;  // Text that is in conflict has markers.
  // Git's words for each path that is in conflict, or "" if only its content is.
  std::map<std::string, std::string> conflicts;
  std::map<std::string, std::string>
      stages;  // Those of such paths, as an index has them in GitState.

  // Git labels its markers with `ours` and `theirs`. Throws if git is older than 2.38.
  static MergedTree of(const Repository& repository, const std::string& ours,
                       const std::string& theirs);
};

}  // namespace stockade::engine
