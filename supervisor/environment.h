#pragma once

#include <string>

#include "base/value.h"
#include "protocol/control.h"

namespace stockade {

// What a run depends on that its policy does not say, for the journal. `workspace` may be empty.
Object describe_environment(const RunRequest& request, const std::string& workspace);

}  // namespace stockade
