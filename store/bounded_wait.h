#pragma once

#include <sys/types.h>

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace stockade::store {

// Paces a loop that waits for other processes, and ends it with an error that names them.
// Sealing or copying a large task can take minutes, so the wait lasts while those processes or
// their descendants work. It ends soon if they are stopped or idle, and at the latest at a limit.
class BoundedWait {
 public:
  using Clock = std::chrono::steady_clock;
  using Processes = std::function<std::vector<pid_t>()>;
  struct Limits {
    Clock::duration idle = std::chrono::seconds(10);
    Clock::duration total = std::chrono::minutes(10);
  };

  // `what` completes "waiting for". `awaited` is called about once a second.
  BoundedWait(std::string what, Processes awaited, Limits limits);
  BoundedWait(std::string what, Processes awaited);

  // Sleeps for a moment. Throws if the wait is over.
  void pause();
  // Returns once `fd` can be read. Throws if the wait is over first.
  void until_readable(int fd);

 private:
  void check_progress();

  std::string what_;
  Processes awaited_;
  Limits limits_;
  Clock::time_point began_ = Clock::now();
  Clock::time_point last_check_ = began_;
  Clock::time_point last_progress_ = began_;
  std::string last_activity_;
  int checks_while_stopped_ = 0;
  bool has_told_ = false;
};

// For work on an image, which may take long and pause on the network.
inline constexpr BoundedWait::Limits kImageWaitLimits{std::chrono::minutes(2),
                                                      std::chrono::hours(2)};

// The other processes that hold a flock on the file. One that /proc does not show is left out.
std::vector<pid_t> lock_holders(int fd);

// flock, with a BoundedWait for the holders. `what` completes "waiting for".
void lock_or_give_up(int fd, int operation, const std::string& what,
                     BoundedWait::Limits limits = {});

}  // namespace stockade::store
