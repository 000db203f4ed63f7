#pragma once

#include <chrono>
#include <string>

namespace stockade::engine {

// Reads a duration as Dockerfiles and compose files write it, such as "1m30s", "0.5s" or "0".
std::chrono::nanoseconds parse_go_duration(const std::string& text);

}  // namespace stockade::engine
