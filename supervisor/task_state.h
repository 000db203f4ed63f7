#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "store/recorder.h"

namespace stockade::supervisor {

// The state of one run of a task, and every move that a supervisor makes it take. No other part of
// the supervisor can change a task's status. Each move is checked against the table in
// store/status.h, and is in the journal before the call returns.
//
//   queued -> running (<-> waiting) -> verifying (-> running again) -> ended
//
// Every state may also go straight to ended.
// How a sandbox ended is decided by SandboxInstance, and becomes the task's state through end().
class TaskState : private store::Recorder {
 public:
  // The status as a client's request sees it. A task that waits for an answer is still running.
  enum class Phase : uint8_t { kQueued, kSettingUp, kRunning, kVerifying, kEnded };

  // Begins a journal, with the task queued; or takes over the journal of a supervisor that died.
  using Recorder::Recorder;

  Phase phase() const;
  std::string_view phase_name() const;  // For an error message.
  using Recorder::result;

  // queued -> running. `result` says what is known at the start.
  void start(store::Result result, bool has_setup);
  // The set-up command has finished. The status stays as it is.
  void end_setup() { is_setting_up_ = false; }
  // running or waiting -> waiting. With an empty reason, waiting -> running. Returns false if there
  // was no such move to make.
  bool set_waiting_reason(std::string reason);
  // running or waiting -> verifying.
  void begin_checks(store::Result result);
  // verifying -> running, for a harness's next attempt.
  void retry(store::Result result);
  // Moves to the final status that `result` has.
  void end(store::Result result) { move_to(std::move(result)); }
  // Moves to lost, unless the task had ended before its supervisor died.
  void end_as_lost();

  // Remembers why the task is being cancelled, so that no more checks start and none gives a
  // verdict.
  void request_cancel(const std::string& reason) { cancellation_ = reason; }
  const std::optional<std::string>& cancellation() const { return cancellation_; }

  // The rest of the journal.
  using Recorder::close;
  using Recorder::is_sealed;
  using Recorder::note;
  using Recorder::sync;
  using Recorder::torn_bytes;

 private:
  void move_to_status(store::Status status, store::Result result);

  bool is_setting_up_ = false;
  std::optional<std::string> cancellation_;
};

}  // namespace stockade::supervisor
