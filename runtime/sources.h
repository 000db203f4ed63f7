#pragma once

#include <string>
#include <string_view>

#include "base/value.h"

// Where a piece of context came from. It informs the model and the record, and decides no access.
namespace stockade::runtime {

// From the most trusted to the least.
enum class Source : uint8_t { kOperator, kUser, kWorkspace, kTool, kWeb };

std::string_view name_of(Source source);
// An entry of unknown origin counts as the least trusted.
Source source_of(const Value& entry);

// Whether text that is only data seems to be addressing the model.
bool reads_like_instruction(std::string_view text);

// Returns an entry's text as the model gets it. Untrusted text follows an "[origin: ...]" line.
std::string labelled(const Value& entry);

}  // namespace stockade::runtime
