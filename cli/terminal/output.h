#pragma once

#include <poll.h>

#include <optional>
#include <shared_mutex>
#include <thread>

#include "base/error.h"
#include "base/os/fd.h"
#include "cli/terminal/terminal.h"

namespace stockade::cli {

// Carries one of the task's outputs to the caller. The writes may block for ever, so they get a
// thread, which a task that prints nothing never needs.
class OutputRelay {
 public:
  // The relay holds a shared lock on `screen` while it writes to a terminal.
  OutputRelay(Fd source, int sink, std::shared_mutex& screen, CallerTerminal& terminal)
      : source_(std::move(source)), sink_(sink), screen_(screen), terminal_(terminal) {}
  OutputRelay(const OutputRelay&) = delete;
  OutputRelay& operator=(const OutputRelay&) = delete;
  ~OutputRelay();

  // What to wait for; the descriptor is -1 when there is nothing.
  pollfd interest() const;
  void advance(int events);

  // Waits until all output is written. Returns the error if a write failed, unless the reader had
  // only closed its end.
  std::optional<Error> finish();

 private:
  void copy();

  Fd source_;
  int sink_;
  std::shared_mutex& screen_;
  CallerTerminal& terminal_;
  std::thread thread_;
  std::optional<Error> failure_;
};

}  // namespace stockade::cli
