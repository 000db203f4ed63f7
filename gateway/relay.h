#pragma once

#include <functional>
#include <vector>

#include "common/fd.h"

namespace stockade {

// Joins each connection on `listeners`, which are in the task's network namespace, to the same
// port of this namespace's loopback. Calls `on_ready` before it accepts anything, and returns once
// `supervisor` is readable and all that the task sent has been passed on.
void relay_loopback(std::vector<Fd> listeners, int supervisor,
                    const std::function<void()>& on_ready);

}  // namespace stockade
