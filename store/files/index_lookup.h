#pragma once

#include "store/files/base_files.h"
#include "store/files/changes.h"
#include "store/files/git_context.h"

// Both functions set Change::in_index. An index that cannot be read lists nothing, which holds back
// more and loses nothing.
namespace stockade::store {

// Reads the index that the base has. Does nothing if the repository lies outside the base.
void look_up_in_base_index(Changes& changes, const Definition& definition,
                           const GitContext& context, const BaseFiles& base);
// Reads the index of a repository outside the base from the host. An ended task's change list keeps
// the answer.
void look_up_in_host_index(Changes& changes, const Definition& definition,
                           const TaskRecord& record);

}  // namespace stockade::store
