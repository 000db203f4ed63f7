#pragma once

#include <string>

namespace stockade {

// Has a supervisor clean up after any task whose own died. Every command does. It only warns.
void sweep(const std::string& state);

}  // namespace stockade
