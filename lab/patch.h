#pragma once

#include <string>
#include <vector>

#include "base/os/caller.h"
#include "base/value.h"

namespace stockade::lab {

// Places in a document, and JSON Patch (RFC 6902).

using Steps = std::vector<std::string>;

// Of a JSON Pointer, or of a path such as acceptance.checks.0.name or checks[0].name.
Steps steps_of(const std::string& path);
std::string pointer_to(const Steps& steps);

const Value* value_at(const Value& document, const Steps& steps);  // Null if there is none.

// The files leave out what has its default, so a table or a list on the way to a new value is
// made, and a key that is absent may be replaced.
Value patched(Value document, const Value& patch);

// From a file of the caller's; - is stdin.
Value read_patch(const std::string& path, const Caller& caller);

}  // namespace stockade::lab
