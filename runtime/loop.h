#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "runtime/chat.h"

namespace stockade {

struct Assignment {
  Chat::Server server;
  std::string instructions;
  int max_turns = 20;
  std::chrono::milliseconds tool_time = std::chrono::minutes(2);
};

// Lets the model work until it answers without calling a tool, and returns that answer; nothing
// if the turns run out first. Progress goes to stderr.
std::optional<std::string> run_agent(const Assignment& assignment);

}  // namespace stockade
