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

// Paces a loop that waits for other processes, and ends it with an error that names them.
// Sealing or copying a large task can take minutes, so the wait lasts while those processes or
// their descendants work. It ends soon if they are stopped or idle, and at the latest at a limit.
class BoundedWait {
 public:
  using Clock = std::chrono::steady_clock;
  using Processes = std::function<std::vector<pid_t>()>;

  // `what` completes "waiting for". `awaited` is called about once a second.
  BoundedWait(std::string what, Processes awaited, WaitNotice notice, WaitLimits limits = {});

  // Sleeps for a moment. Throws if the wait is over.
  void pause();
  // Returns once `fd` can be read. Throws if the wait is over first.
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

// For work on an image, which may take long and pause on the network.
inline constexpr WaitLimits kImageWaitLimits{std::chrono::minutes(2), std::chrono::hours(2)};

// The other processes that hold a flock on the file. One that /proc does not show is left out.
std::vector<pid_t> lock_holders(int fd);

// flock, with a BoundedWait for the holders. `what` completes "waiting for".
void lock_or_give_up(int fd, int operation, const std::string& what, const WaitNotice& notice,
                     WaitLimits limits = {});

}  // namespace stockade
