#include "base/os/wait.h"

#include <poll.h>

#include <algorithm>
#include <cstdint>

#include "base/error.h"

namespace stockade {

bool wait_until_ready(int fd, short events, std::chrono::steady_clock::time_point deadline) {
  for (pollfd ready{fd, events, 0};;) {
    const int64_t left =
        std::chrono::ceil<std::chrono::milliseconds>(deadline - std::chrono::steady_clock::now())
            .count();
    if (left <= 0) return false;
    const int count = poll(&ready, 1, static_cast<int>(std::min<int64_t>(left, INT32_MAX)));
    if (count > 0) return true;
    if (errno != EINTR) check(count, "wait for a descriptor");
  }
}

}  // namespace stockade
