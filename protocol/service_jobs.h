#pragma once

#include <map>

#include "protocol/control.h"

// What `stockade serve` tells the launcher, and what the launcher tells a worker. Each travels in
// the form of base/plain.h.
namespace stockade::protocol {

inline constexpr const char* kLauncherProgram = "stockade-launcher";
inline constexpr const char* kWorkerProgram = "stockade-worker";

// To the launcher: [a Charter, its desk's lock, all that is for the front]
inline constexpr std::string_view kBegin = "begin";
// To a worker: {charter, is_root} [config.toml], answered in kind with {roster}.
inline constexpr std::string_view kRoster = "roster";
// Or [a Job; for a call, the line to the front; unless it is confined, the pipe for the queue's
// news]. A confined worker's monitor is then at the other end.
inline constexpr std::string_view kJob = "job";

// What holds for one service.
struct ServiceSpec {
  Caller own;
  Home home;
  std::string queue_store;  // Within the state directory.
  // For `stockade mcp`: the workspace is the working directory, and tasks end with the service.
  bool is_personal = false;
  Value policy;  // Of its command line.
  Value front;   // Its settings.
  // For stdout and stderr, once it serves.
  std::string announcement;
  std::string notice;
  std::vector<std::string> litter;  // Files that go when it ends.
};

// Where the operator's settings keep what a worker needs.
struct Sources {
  std::vector<std::string> files;
  std::vector<std::string> variables;
  std::vector<std::string> commands;
};

// What the launcher must know of a caller.
struct CallerRights {
  std::string name;
  Caller user;
  std::optional<uid_t> peer;  // Its uid on the socket.
  policies::AllowedPaths reach;
  bool sees_all = false;
  bool approves = false;
  uint64_t most_running = UINT64_MAX;
  uint64_t most_waiting = 0;
  Sources for_calls;
  Sources for_tasks;  // With the secrets that it may use.
};

// All that the launcher takes from config.toml, which a process without privilege reads for it.
struct CallerTable {
  std::map<std::string, CallerRights> seats;
  CallerRights stranger;  // For the task of a caller who is gone.
  uint64_t most_running = 0;
  uint64_t most_waiting = 0;
  std::string cgroup_parent;
  RetentionLimits retention;
};

struct Job {
  enum class Kind : uint8_t { kOneCall, kTask };
  struct Count {
    uint64_t waiting;
    uint64_t running;
  };

  Kind kind;
  std::string caller;
  std::string operation;  // Of a call.
  std::string task;       // The one to see through, or that a call says it is for.
  bool is_queue_full = false;
  std::map<std::string, Count> counts;  // Of the tasks of each caller that this one may see.

  ServiceSpec service_spec;
  Caller user;  // The caller's.
  bool is_confined = false;
  std::string real_state;  // The state directory, with no link on the way.
};

}  // namespace stockade::protocol
