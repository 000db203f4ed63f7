#pragma once

#include <span>
#include <string>

#include "service/worker/operation.h"

namespace stockade::service {

// Returns the OpenAPI document of these operations and of the front's own routes. The build gives
// it to the front, which serves it and routes by it. Throws if an operation's `interface` is
// malformed, or names a schema that is not defined exactly once.
std::string openapi_document(std::span<const Operation> operations);

}  // namespace stockade::service
