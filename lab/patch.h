#pragma once

#include <string>
#include <vector>

#include "base/os/caller.h"
#include "base/value.h"

namespace stockade::lab {

// Paths within a document, and JSON Patch (RFC 6902).

// The keys and list indices that lead to a value.
using Steps = std::vector<std::string>;

// Splits a JSON Pointer, or a path such as acceptance.checks.0.name or checks[0].name.
Steps steps_of(const std::string& path);
std::string pointer_to(const Steps& steps);

// Returns null if the document has no such value.
const Value* value_at(const Value& document, const Steps& steps);

// Returns a harness's document with the patch applied, or throws naming the operation that failed.
// A harness's files omit defaults, so this is more lenient than the RFC: a missing table or list on
// the way to a new value is created, and an absent key may be replaced.
Value patched(Value document, const Value& patch);

// Reads a patch with the caller's ids. The path "-" is stdin.
Value read_patch(const std::string& path, const Caller& caller);

}  // namespace stockade::lab
