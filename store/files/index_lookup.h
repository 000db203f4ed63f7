#pragma once

#include <functional>

#include "store/files/base_files.h"
#include "store/files/changes.h"
#include "store/files/git_context.h"

// Finds what git tracked when a task began. An index that cannot be read lists nothing, which holds
// back more and loses nothing.
namespace stockade::store {

// In a task's directory: what list_tracked_on_host() returned. It is missing if that was nothing.
inline constexpr const char* kTrackedList = "git-tracked";

// Lists the workspace's files in the host's index. Returns nothing if the base has the index.
// `open` returns an empty Fd for a file that may not be read. Call it with the caller's ids.
std::string list_tracked_on_host(const Definition& definition, const GitContext& context,
                                 const std::function<Fd(const std::string& path)>& open);

// Sets Change::in_index, from the base's index or from the stored list. It never looks at the host.
void look_up_in_index(Changes& changes, const TaskRecord& record, const Definition& definition,
                      const GitContext& context, const BaseFiles& base);

}  // namespace stockade::store
