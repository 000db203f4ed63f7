#pragma once

#include "engine/audit/trail.h"
#include "engine/report/html.h"

namespace stockade::engine {

// Shows each check, with the end of what it printed.
Html evidence_of(const store::Result& task);
// Shows the harness exactly as it ran, the models that answered, and the settings that they
// rejected.
Html definition_of(const Trail& trail, const store::TaskRecord& record);

}  // namespace stockade::engine
