#pragma once

#include <cstddef>

#include "sandbox/filter.h"

namespace stockade::supervisor {

// The filter of SyscallPolicy::common_kind(kind). The build writes this function, because
// compiling a filter takes as long as starting a task.
sandbox::Filter prebuilt_filter(size_t kind);

}  // namespace stockade::supervisor
