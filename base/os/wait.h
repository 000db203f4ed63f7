#pragma once

#include <chrono>

namespace stockade {

// Blocks until `fd` has one of poll()'s `events`, an error or a hang-up. Returns false if the
// deadline passes first, or has passed already. A signal does not end the wait.
bool wait_until_ready(int fd, short events, std::chrono::steady_clock::time_point deadline);

}  // namespace stockade
