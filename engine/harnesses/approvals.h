#pragma once

#include "engine/context.h"
#include "policies/harness/harness.h"

namespace stockade::engine {

// The copy that is judged is the copy that runs, so a later edit of the folder changes nothing.
policies::Harness read_harness(const std::string& path, const Caller& caller);
bool is_harness(const std::string& path, const Caller& caller);

bool is_approved(const Context& context, const std::string& digest);
bool is_approved(const Context& context, const policies::Harness& harness);

}  // namespace stockade::engine
