#pragma once

#include <string>

#include "engine/tasks/turns.h"

namespace stockade::cli {

// Returns a heading for each turn, and beneath it what the task did. Long lists are cut short.
std::string turns_text(const engine::TurnList& list);

}  // namespace stockade::cli
