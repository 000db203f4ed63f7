#pragma once

#include <optional>
#include <string>

#include "base/value.h"
#include "runtime/supervisor_client.h"

namespace stockade::runtime {

// Runs the model and its tools until the model answers without calling a tool, and returns that
// answer. Returns nothing if the turns run out first. `agent` is agent.toml with every default
// filled in. `input` is the job when there is no supervisor, whose inbox otherwise supplies it.
std::optional<std::string> run_loop(const Value& agent, SupervisorClient& supervisor,
                                    const std::string& input = {});

}  // namespace stockade::runtime
