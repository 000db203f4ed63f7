#pragma once

#include <poll.h>

#include <set>
#include <string>

#include "client/terminal.h"
#include "common/fd.h"

namespace stockade {

// Carries the caller's stdin to the task without ever blocking.
class InputRelay {
 public:
  // `sink` is a pipe, whose other end is `unread`, or a pty's master.
  InputRelay(CallerTerminal& terminal, Fd sink, Fd unread);

  // What to wait for; the descriptor is -1 when there is nothing.
  pollfd interest() const;
  // A shell does not tell a running job that it has come to the foreground, so it must look.
  bool awaits_foreground() const { return in_background_; }
  void advance(bool is_ready);

  // Whether a key (VINTR, VSUSP) has been typed, straight to the task, since the last asking.
  bool take_typed(int key) { return typed_.erase(key) > 0; }

  // If stdin is a file, leaves its offset after the last byte that the task read.
  void give_back_unread() const;

 private:
  void read_some();

  CallerTerminal& terminal_;
  Fd sink_;
  Fd unread_;
  std::string pending_;
  std::set<int> typed_;
  bool in_background_ = false;
};

}  // namespace stockade
