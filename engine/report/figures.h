#pragma once

#include "engine/audit/trail.h"
#include "engine/report/html.h"

// The trees and plots of a report.
namespace stockade::engine {

Html process_tree(const Trail& trail);
Html file_tree(const Trail& trail);
Html memory_plot(const Trail& trail);
Html cpu_plot(const Trail& trail);

}  // namespace stockade::engine
