#pragma once

#include <string>

#include "common/requests.h"
#include "common/value.h"

namespace stockade {

// What a run depends on that its policy does not say, for the journal. `workspace` may be empty.
Object describe_environment(const RunRequest& request, const std::string& workspace);

}  // namespace stockade
