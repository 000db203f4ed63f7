#pragma once

#include <string>

namespace stockade::store {

// Has a supervisor clean up after any task whose own died. Every command does. If that cannot be
// done, it only warns, and returns false.
bool sweep(const std::string& state);

}  // namespace stockade::store
