#pragma once

#include "gateway/dns/names.h"
#include "gateway/link.h"
#include "policies/network/access.h"

namespace stockade {

// Answers the task's DNS from the policy alone, for ever. No question goes any further.
[[noreturn]] void serve_names(int socket, const Access& access, Names& names, Link& link);

}  // namespace stockade
