#pragma once

#include <map>
#include <string>

#include "engine/git/scratch_repository.h"
#include "store/files/baseline.h"

namespace stockade::engine {

// Returns the writes that bring a repository of `view` up to date with a copy that was made of it,
// by their paths in the view. `caller` owns the copy.
std::map<std::string, store::Merge::Write> files_changed_in(const ScratchRepository& copy,
                                                            const Caller& caller,
                                                            const store::View& view,
                                                            const RepositoryPlace& place);

}  // namespace stockade::engine
