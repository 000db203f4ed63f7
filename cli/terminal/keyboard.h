#pragma once

#include <cstdint>
#include <set>
#include <string>

#include "cli/terminal/input.h"
#include "cli/terminal/terminal.h"

namespace stockade::cli {

// Relays the caller's stdin to the task's pty.
//
// At an interactive terminal every key is passed on at once, since the pty must echo it and may
// make a signal of it. Otherwise the pty is given one line at a time, and the caller's line is used
// up only when the task has read it.
class KeyboardRelay final : public InputRelay {
 public:
  // An attached pty outlives this relay, so its modes are left alone, and Ctrl-] ends the relay.
  enum class Pty : uint8_t { kOwn, kAttached };

  KeyboardRelay(CallerTerminal& terminal, Fd master, Pty pty);

  Interest interest() const override;
  void advance() override;
  bool finish() override;
  bool take_typed(int key) override { return typed_.erase(key) > 0; }
  void discard_unread() override;

  bool was_asked_to_leave() const { return was_asked_to_leave_; }

 private:
  void pass_keys();
  void pass_line();
  void pass_end();
  void remember(std::string_view keys);
  termios task_modes() const;
  bool is_pager_reading() const;
  Fd open_slave() const;
  std::string take_unread();

  CallerTerminal& terminal_;
  Fd master_;
  Pty pty_;
  CallerInput source_;
  Fd slave_;
  Fd events_;  // Readable after the task has read from the pty, or changed its modes.
  std::string offer_;
  std::set<int> typed_;
  bool is_blocked_ = false;  // The pty, or another user of the terminal, must be waited for.
  bool has_passed_keys_ = false;
  bool is_full_ = false;
  bool has_ended_ = false;
  bool was_asked_to_leave_ = false;
};

}  // namespace stockade::cli
