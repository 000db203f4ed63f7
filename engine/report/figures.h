#pragma once

#include "engine/audit/trail.h"
#include "engine/report/html.h"

// The parts of a report that have a shape.
namespace stockade::engine {

Html process_tree(const Trail& trail);
Html file_tree(const Trail& trail);
Html memory_plot(const Trail& trail);
Html cpu_plot(const Trail& trail);

}  // namespace stockade::engine
