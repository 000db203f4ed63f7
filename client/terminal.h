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
  CallerTerminal();
  CallerTerminal(const CallerTerminal&) = delete;
  CallerTerminal& operator=(const CallerTerminal&) = delete;
  ~CallerTerminal() { restore(); }

  const Stdio& stdio() const { return stdio_; }
  int screen() const { return screen_; }  // The descriptor to show the task's terminal on.
  bool is_interactive() const { return stdio_.is_terminal[0] && stdio_.is_terminal[1]; }
  bool is_in_foreground() const;

  // Does nothing unless it is interactive and in the foreground.
  void take_keys();
  void restore();
  void copy_size_to(int pty) const;

 private:
  Stdio stdio_;
  int screen_ = -1;
  std::optional<termios> saved_;
};

}  // namespace stockade
