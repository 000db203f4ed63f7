#pragma once

#include "base/os/sockets.h"
#include "policies/watched_calls.h"
#include "sandbox/filter.h"
#include "sandbox/identity.h"
#include "supervisor/audit/lookup.h"
#include "supervisor/audit/process_table.h"

namespace stockade::supervisor {

// What a command is about to execute, which it says ahead.
struct FirstExec {
  std::string program;
  std::vector<std::string> arguments;
  std::string directory;
};

// The absolute path, or descriptor's path, in a held call's arguments. Throws as ThreadMemory does.
std::string path_named_by(const sandbox::HeldCall& call,
                          const policies::WatchedCall::Operand& operand);

// Records what a held call asks for, and foresees from the files whether it will fail. The task
// could change its mind before the kernel looks, so nothing is ever allowed by this.
class CallRecorder {
 public:
  struct Settings {
    int root;
    sandbox::Identity identity;
    bool has_own_mounts;  // So a program may be where none is seen.
    bool records_opens;   // Unless fanotify does. If opens are not held, only programs' files.
    bool records_failures;
    std::function<void(const SocketAddress&, const sandbox::HeldCall&)> on_connect;
  };

  CallRecorder(AuditLog& log, ProcessTable& processes, Settings settings)
      : log_(log), processes_(processes), settings_(std::move(settings)) {}

  // Returns an errno for a call whose arguments are not there to be read, or else 0. The kernel
  // could read some that the supervisor cannot, so such a call must not go on.
  int see(int listener, const sandbox::HeldCall& call, const policies::WatchedCall& kind);
  void see(const sandbox::HeldCall& call, const FirstExec& first_exec);

 private:
  struct Request {
    std::string path;  // Absolute; empty if the call names none.
    std::string second_path;
    uint64_t flags = 0;
    std::vector<std::string> arguments;
    std::optional<SocketAddress> place;
  };

  static Request read_request(const sandbox::HeldCall& call, const policies::WatchedCall& kind);
  void record(const sandbox::HeldCall& call, policies::WatchedCall::Act act, Request request);
  void record_program(pid_t thread, Request request);
  void record_open(const std::string& path, uint64_t flags, bool is_seen_elsewhere);
  void record_move(const Request& request, store::use::Bits of_source);
  void record_removal(const std::string& path, bool of_directory);
  bool settle(const ResolvedPath& found, int error, store::use::Bits bits);
  ResolvedPath find(const std::string& path, bool follows_last) const;
  int refusal_of(const ResolvedPath& found, int mode) const;
  int refusal_of_parent(const ResolvedPath& found) const;

  AuditLog& log_;
  ProcessTable& processes_;
  Settings settings_;
  TaskPid pid_;  // Of the call at hand.
};

}  // namespace stockade::supervisor
