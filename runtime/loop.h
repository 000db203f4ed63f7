#pragma once

#include <optional>
#include <string>

#include "runtime/supervisor_client.h"

namespace stockade::runtime {

// Lets the model work until it answers without calling a tool, and returns that answer; nothing
// if the turns run out first. `agent` is as agent.toml, with every default. Without a supervisor
// on the link, `input` is the work.
std::optional<std::string> run_loop(const Value& agent, Link& link, const std::string& input = {});

}  // namespace stockade::runtime
