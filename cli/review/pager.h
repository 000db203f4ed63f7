#pragma once

#include <string>

#include "base/os/caller.h"

namespace stockade::cli {

// Shows a report through $PAGER, or through less if that is installed. The pager has the caller's
// ids.
void print_paged(const std::string& text, const Caller& caller);

}  // namespace stockade::cli
