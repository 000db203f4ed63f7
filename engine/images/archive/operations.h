#pragma once

#include "cli/invocation.h"
#include "engine/context.h"

namespace stockade::engine {

int manage_images(const cli::Invocation& invocation, const Context& context);
int pack_harness(const cli::Invocation& invocation, const Context& context);

// An image's configuration, with more layers on top.
Value with_layers(Value config, const std::vector<std::string>& digests);

}  // namespace stockade::engine
