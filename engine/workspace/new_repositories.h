#pragma once

#include <map>
#include <set>
#include <string>

#include "engine/workspace/change_set.h"

namespace stockade::engine {

// A repository that the base lacks travels as files, so it is taken or held back as a whole.
struct NewRepository {
  std::set<std::string> paths;  // Of its commits and its index, relative to the workspace.
  // Git does not accept it, or it has something that changes what its commits appear to be.
  bool is_suspect = false;
};

// Reads each such repository that has items, and returns them by their items' paths, as in
// "vendor/.git". Those in ignored directories are left out, unless `with_ignored`.
std::map<std::string, NewRepository> read_new_repositories(const ChangeSet& changes,
                                                           bool with_ignored);

}  // namespace stockade::engine
