#pragma once

#include <string>

#include "base/value.h"
#include "protocol/control.h"

namespace stockade::supervisor {

// What a run depends on that its policy does not say, for the journal. `workspace` may be empty.
Object describe_environment(const protocol::RunRequest& request, const std::string& workspace);

}  // namespace stockade::supervisor
