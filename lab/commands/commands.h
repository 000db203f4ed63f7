#pragma once

#include "cli/invocation.h"
#include "engine/context.h"

namespace stockade::lab {

// The commands of stockade-lab, which build harnesses, measure them and improve them.
using Action = int(const cli::Invocation&, const engine::Context&);

Action schema, catalog, edit, describe;
Action eval, compare, stats;
Action propose, proposals, research;

}  // namespace stockade::lab
