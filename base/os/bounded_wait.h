#pragma once

#include <sys/types.h>

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace stockade {

// Receives "still waiting for ...", once, when a wait has become long. If it is null, nobody is
// told.
using WaitNotice = std::function<void(const std::string& text)>;

// How long a wait may last while the awaited processes do nothing, and in all.
struct WaitLimits {
  std::chrono::steady_clock::duration idle = std::chrono::seconds(10);
  std::chrono::steady_clock::duration total = std::chrono::minutes(10);
};

// Paces a loop that waits for other processes, and throws an error that names them if they are
// stuck. Sealing or copying a large task can take minutes, so the wait lasts while those processes
// or their descendants do work. The wait ends soon if they are stopped or idle, and in any case at
// the total limit.
class BoundedWait {
 public:
  using Clock = std::chrono::steady_clock;
  using Processes = std::function<std::vector<pid_t>()>;

  // `what` completes the phrase "waiting for". `awaited` returns the processes that are being
  // waited for, and is called about once a second.
  BoundedWait(std::string what, Processes awaited, WaitNotice notice, WaitLimits limits = {});

  // Sleeps for up to 10ms. Throws if it is time to give up.
  void pause();
  // Returns once `fd` is readable. Throws if it is time to give up first.
  void until_readable(int fd);

 private:
  void check_progress();

  std::string what_;
  Processes awaited_;
  WaitNotice notice_;  // Null once it has been called.
  WaitLimits limits_;
  Clock::time_point began_ = Clock::now();
  Clock::time_point last_check_ = began_;
  Clock::time_point last_progress_ = began_;
  std::string last_activity_;
  int checks_while_stopped_ = 0;
};

// The limits for work on an image, which may take long and may pause on the network.
inline constexpr WaitLimits kImageWaitLimits{std::chrono::minutes(2), std::chrono::hours(2)};

// Returns the other processes that hold a flock on the file, as far as /proc/locks shows them.
std::vector<pid_t> lock_holders(int fd);

// Takes a flock, waiting for its holders with a BoundedWait. `what` completes "waiting for".
void lock_or_give_up(int fd, int operation, const std::string& what, const WaitNotice& notice,
                     WaitLimits limits = {});

}  // namespace stockade
