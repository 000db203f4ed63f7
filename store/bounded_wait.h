#pragma once

#include "base/console.h"
#include "base/os/bounded_wait.h"

namespace stockade::store {

inline void tell_of_wait(const std::string& text) {
  tell(text);
}

struct BoundedWait : stockade::BoundedWait {
  using Limits = WaitLimits;
  BoundedWait(std::string what, Processes awaited, Limits limits = {})
      : stockade::BoundedWait(std::move(what), std::move(awaited), tell_of_wait, limits) {}
};
using stockade::kImageWaitLimits;

inline void lock_or_give_up(int fd, int operation, const std::string& what,
                            WaitLimits limits = {}) {
  stockade::lock_or_give_up(fd, operation, what, tell_of_wait, limits);
}

}  // namespace stockade::store
