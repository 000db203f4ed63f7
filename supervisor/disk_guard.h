#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "common/event_loop.h"
#include "records/result.h"

namespace stockade {

// Stops a task that is about to fill the disk of the state directory, and notices one that has met
// its own limit. The kernel has no alarm for either, so it looks, as seldom as is safe.
class DiskGuard {
 public:
  // `limited` is the directory of the layers if they have a limit, else -1.
  DiskGuard(EventLoop& loop, int task_directory, int limited,
            std::function<void(const Error&)> on_filling);

  void watch();
  void rest();  // Until the next watch(): the task is doing nothing.
  // Looks a last time, and adds a denial if the limit was met.
  void conclude(Result& result);

 private:
  // Returns how many bytes could be written before the reserve is reached.
  uint64_t look();
  bool is_to_blame(uint64_t free);

  int directory_;
  int limited_;
  std::function<void(const Error&)> on_filling_;
  std::optional<Timer> timer_;
  uint64_t free_at_start_;
  std::optional<uint64_t> size_when_low_;
  bool met_limit_ = false;
};

}  // namespace stockade
