#pragma once

#include <termios.h>

#include <optional>

#include "common/requests.h"

namespace stockade {

// The caller's terminal, if there is one. Its modes are put back when this object goes.
//
// When both stdin and stdout are the terminal, the task gets every key, and its pty does the
// editing, echoing and job control. Otherwise a pager may be sharing the terminal, so it is left
// as it is, and the task gets whole lines.
class CallerTerminal {
 public:
  // With `pretend`, the task gets a terminal even if the caller has none.
  explicit CallerTerminal(bool pretend = false);
  CallerTerminal(const CallerTerminal&) = delete;
  CallerTerminal& operator=(const CallerTerminal&) = delete;
  ~CallerTerminal() { restore(); }

  const Stdio& stdio() const { return stdio_; }
  int screen() const { return screen_; }  // The descriptor to show the task's terminal on.
  bool is_pretence() const { return is_pretence_; }
  bool is_interactive() const {
    return !is_pretence_ && stdio_.is_terminal[0] && stdio_.is_terminal[1];
  }
  bool is_in_foreground() const;

  // Does nothing unless it is interactive and in the foreground.
  void take_keys();
  void restore();
  void copy_size_to(int pty) const;

 private:
  Stdio stdio_;
  int screen_ = -1;
  bool is_pretence_ = false;
  std::optional<termios> saved_;
};

// Three streams on a terminal of 80 by 24, with the usual modes.
Stdio plain_terminal();

}  // namespace stockade
