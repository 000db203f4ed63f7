#pragma once

#include <string>
#include <vector>

#include "engine/audit/trail.h"

namespace stockade::engine {

// Whether the audit is whole, in a sentence.
std::string completeness_of(const Trail& trail);

// A screenful, with the surprising first.
std::string overview_of(const Trail& trail, const std::vector<const Finding*>& findings);

}  // namespace stockade::engine
