#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/value.h"
#include "store/status.h"

namespace stockade::store {

inline constexpr int kExitNo = 1;
inline constexpr int kExitRefused = 125;

struct Usage {
  uint64_t wall_ms = 0;
  uint64_t cpu_ms = 0;
  std::optional<uint64_t> peak_memory_bytes;  // Only a cgroup knows.
  uint64_t output_bytes = 0;
  uint64_t sent_bytes = 0;
  uint64_t received_bytes = 0;
  uint64_t tokens = 0;
  double cost = 0;
  std::optional<uint64_t> peak_processes;
};

// A socket of the host that was granted by its own path, and the ids that its server sees.
struct GrantedSocket {
  std::string path;
  uint32_t uid = 0;
  uint32_t gid = 0;
  bool is_relayed = false;
};

// What held the task. All empty if it never started.
struct Enforced {
  std::vector<std::string> namespaces;
  bool seccomp = false;
  bool landlock = false;
  std::string cgroup = "none";  // Or "v1", "v2".
  std::string cgroup_parent;
  std::vector<std::string> budgets;
  std::string identity = "none";   // Or "distinct", "caller".
  std::string workspace = "none";  // Or "overlay", "copied", "in-place", "read-only".
  std::string audit = "none";      // What sees files opened: or "fanotify", "seccomp".
  // Patterns that hide what they matched at the start, and may miss what the host makes later.
  std::vector<std::string> hidden_at_start;
  std::vector<GrantedSocket> sockets;
};

struct Denial {
  std::string kind;  // "syscall", "budget" or "network".
  std::string target;
  std::string rule;
  std::string cure;
  uint64_t count = 1;
  bool routine = false;  // Programs try it and carry on.
};

struct CheckResult {
  std::string name;
  bool started = false;
  bool passed = false;
  std::string feedback;  // The end of its output, and how it ended.
};

// How a task stands or ended: what --result writes, and `show` prints.
struct Result {
  std::string id;
  Status status = Status::kRefused;
  std::optional<std::string> limit;
  std::string waiting_for;
  std::optional<int> exit_code;
  std::optional<int> signal;
  std::string reason;
  std::string cure;
  bool command_started = false;
  std::string digest;
  Usage usage;
  Enforced enforced;
  std::vector<Denial> denied;
  std::vector<std::string> warnings;
  std::vector<CheckResult> checks;
  std::string harness;                // Its name.
  std::optional<std::string> output;  // Its last answer.
  uint64_t attempts = 0;              // Answers that were checked.

  std::string name;
  std::map<std::string, std::string> labels;
  std::string command;  // As a shell would take it, and cut short if long.
  std::string workspace;
  std::string parent;  // The task that it is a fork or checkpoint of.
  std::string created;
  std::string ended;
  std::optional<uint64_t> changes;  // These two are known once it is sealed.
  uint64_t stored_bytes = 0;

  static Result failure(Status status, const Error& error);
  static Result from(const Value& value);
  Value to_value() const;

  // What `stockade run` exits with.
  int run_exit_code() const;
};

}  // namespace stockade::store
