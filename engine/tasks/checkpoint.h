#pragma once

#include <functional>
#include <string>

#include "engine/context.h"
#include "store/result.h"

namespace stockade::engine {

// Keeps a snapshot of a task's files, or a turn's. A live task is frozen while they are copied. The
// checkpoint is stored as a task that never ran, so that diff, apply, cp and fork work on it.
store::Result checkpoint_task(const Context& context, const std::string& name);

// Calls `apply` with the id of a new checkpoint of a turn, since an apply writes to the record that
// it applies. The checkpoint is then removed, unless the apply is unfinished, or wrote something
// that a live task's journal cannot record.
void apply_through_checkpoint(const Context& context, const store::TaskRecord& turn,
                              const std::function<void(const std::string& id)>& apply);

}  // namespace stockade::engine
