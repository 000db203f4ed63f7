#include "supervisor/task_state.h"

#include <utility>

namespace stockade::supervisor {

TaskState::Phase TaskState::phase() const {
  const store::Status status = result().status;
  if (store::is_running(status)) return is_setting_up_ ? Phase::kSettingUp : Phase::kRunning;
  if (status == store::Status::kVerifying) return Phase::kVerifying;
  return store::has_ended(status) ? Phase::kEnded : Phase::kQueued;
}

std::string_view TaskState::phase_name() const {
  if (phase() == Phase::kSettingUp) return "setting-up";
  return phase() == Phase::kRunning ? "running" : store::status_name(result().status);
}

void TaskState::start(store::Result result, bool has_setup) {
  is_setting_up_ = has_setup;
  result.command_started = true;
  move_to_status(store::Status::kRunning, std::move(result));
}

bool TaskState::set_waiting_reason(std::string reason) {
  const bool waits = !reason.empty();
  store::Result next = result();
  if (!store::is_running(next.status) || (!waits && next.status != store::Status::kWaiting))
    return false;
  next.waiting_for = std::move(reason);
  move_to_status(waits ? store::Status::kWaiting : store::Status::kRunning, std::move(next));
  return true;
}

void TaskState::begin_checks(store::Result result) {
  move_to_status(store::Status::kVerifying, std::move(result));
}

void TaskState::retry(store::Result result) {
  move_to_status(store::Status::kRunning, std::move(result));
}

void TaskState::end_as_lost() {
  if (phase() == Phase::kEnded) return;
  store::Result last = result();
  last.reason = "the supervisor died, or the host went down";
  move_to_status(store::Status::kLost, std::move(last));
}

void TaskState::move_to_status(store::Status status, store::Result result) {
  result.status = status;
  move_to(std::move(result));
}

}  // namespace stockade::supervisor
