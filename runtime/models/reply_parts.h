#pragma once

#include <string>

#include "base/value.h"

// A reply's "thinking" lists, in the model's order, what the provider wants back: its reasoning,
// and a mark for each text and each call. A mark is {"type": "text", "size": BYTES} or
// {"type": "call"}, with any of the provider's own fields.
namespace stockade::runtime {

// Returns that list for a "reply" entry. Each mark has its "text" or its "call" added, and a text
// or call that has no mark comes last. Reasoning is left out unless it was made under `binding`.
Value::Array parts_of(const Value& entry, const std::string& binding);

// Returns a call's arguments as JSON. Some servers refuse a conversation over a broken one.
std::string arguments_of(const Value& call);

}  // namespace stockade::runtime
