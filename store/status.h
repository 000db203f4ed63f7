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

// Convert a status to its name in JSON, such as "verify_failed", and back. An unknown name throws.
std::string_view status_name(Status status);
Status status_named(const std::string& name);

// Returns whether the task's command is under way, which includes waiting for an answer.
bool is_running(Status status);
bool has_ended(Status status);
// Returns whether a task may go directly from one status to the other.
bool may_move(Status from, Status to);

}  // namespace stockade::store
