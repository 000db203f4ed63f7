#pragma once

#include "engine/context.h"
#include "engine/report/html.h"
#include "store/task_record.h"

namespace stockade::engine {

// Shows the summary of a task's changes, and every line that an apply would write, uncut. A file
// that is not text, or that would take the page past its limit, is named with the reason.
Html diff_of(const Context& context, const store::TaskRecord& record);

}  // namespace stockade::engine
