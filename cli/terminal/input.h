#pragma once

#include <poll.h>

#include <memory>
#include <string_view>

#include "base/os/fd.h"
#include "cli/terminal/caller_input.h"
#include "cli/terminal/terminal.h"

namespace stockade::cli {

// Carries the caller's stdin to the task without ever blocking.
class InputRelay {
 public:
  // What to wait for. A descriptor of -1 is nothing, and a timeout of -1 is none.
  struct Interest {
    pollfd first{-1, 0, 0};
    pollfd second{-1, 0, 0};
    int timeout_ms = -1;
  };

  // A shell does not tell a running job that it has come to the foreground, so the job must look.
  static constexpr int kLookAgainMs = 200;

  InputRelay() = default;
  InputRelay(const InputRelay&) = delete;
  InputRelay& operator=(const InputRelay&) = delete;
  virtual ~InputRelay() = default;

  virtual Interest interest() const = 0;
  // Does whatever can be done now. It may be called at any time.
  virtual void advance() = 0;
  // Call this when the task has ended. It leaves to the caller what the task did not read, and
  // returns true if a line that was typed ahead is lost. Such a line is never typed into the
  // caller's terminal again, since the task could choose where the line that the shell runs begins.
  virtual bool finish() = 0;
  // Call this when Ctrl-C or the like has made the caller's terminal drop what was typed ahead.
  virtual void discard_unread() {}
  // Whether a key (VINTR or VSUSP) has gone straight to the task since the last call.
  virtual bool take_typed(int /*key*/) { return false; }
};

// Relays to a pipe. It offers the task a copy of the caller's next bytes, and uses up the caller's
// own only when the task has read them.
//
// The kernel wakes a pipe's writer only when a full pipe gets room. So the pipe is resized to be
// exactly full with each offer, and an offer that was read in part is withdrawn and made anew.
class PipeRelay final : public InputRelay {
 public:
  explicit PipeRelay(Pipe pipe);

  Interest interest() const override;
  void advance() override;
  bool finish() override;

  // Ends the offer. Its bytes stay in the pipe only if the caller's stdin cannot keep them.
  void pause();
  bool is_offering() const { return !offer_.empty(); }
  bool has_fed() const { return has_fed_; }
  bool has_ended() const { return !pipe_.writer; }

 private:
  void offer();
  // Ends the offer: what the task has read is used up, and the rest is taken out of the pipe.
  void withdraw();

  CallerInput source_;
  Pipe pipe_;
  std::string_view offer_;
  std::unique_ptr<CallerInput::Buffer> withdrawn_ =
      std::make_unique_for_overwrite<CallerInput::Buffer>();
  size_t largest_offer_;
  bool has_fed_ = false;
  bool in_background_ = false;
};

// Tells the user of the line that InputRelay::finish() reported as lost.
void tell_of_lost_line();

}  // namespace stockade::cli
