#pragma once

#include <poll.h>

#include <optional>
#include <thread>

#include "common/error.h"
#include "common/fd.h"

namespace stockade {

// Carries one of the task's outputs to the caller. The writes may block for ever, so they get a
// thread, which a task that prints nothing never needs.
class OutputRelay {
 public:
  OutputRelay(Fd source, int sink) : source_(std::move(source)), sink_(sink) {}
  OutputRelay(const OutputRelay&) = delete;
  OutputRelay& operator=(const OutputRelay&) = delete;
  ~OutputRelay();

  // What to wait for; the descriptor is -1 when there is nothing.
  pollfd interest() const;
  void advance(int events);

  // Waits until all has been written. Returns why it could not be, unless the reader just left.
  std::optional<Error> finish();

 private:
  void copy();

  Fd source_;
  int sink_;
  std::thread thread_;
  std::optional<Error> failure_;
};

}  // namespace stockade
