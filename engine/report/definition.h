#pragma once

#include "engine/audit/trail.h"
#include "engine/report/html.h"

namespace stockade {

// Each check, with the end of what it printed.
Html evidence_of(const Result& task);
// The harness exactly as it ran, the models that answered, and the settings that they rejected.
Html definition_of(const Trail& trail, const TaskRecord& record);

}  // namespace stockade
