#pragma once

#include <string>
#include <vector>

#include "engine/audit/trail.h"

namespace stockade::cli {

// Sums the findings up in one screenful, with the most surprising first. A section that is cut
// short names the flags that list the rest.
std::string overview_of(const engine::Trail& trail,
                        const std::vector<const engine::Finding*>& findings);

}  // namespace stockade::cli
