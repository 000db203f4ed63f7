#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// The states of a task, and the one table of the moves between them.
namespace stockade::store {

enum class Status : uint8_t {
  kQueued,
  kRunning,
  kWaiting,
  kVerifying,
  kExited,
  kSignaled,
  kSuccess,
  kVerifyFailed,
  kTimeout,
  kLimit,
  kCancelled,
  kRefused,
  kError,
  kLost,
  kCheckpoint,  // A snapshot of a task's files. It never runs.
};

std::string_view status_name(Status status);
Status status_named(const std::string& name);

// Its command is under way, whether or not it waits for an answer.
bool is_running(Status status);
bool has_ended(Status status);
bool may_move(Status from, Status to);

}  // namespace stockade::store
