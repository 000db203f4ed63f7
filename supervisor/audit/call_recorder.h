#pragma once

#include "base/os/sockets.h"
#include "policies/watched_calls.h"
#include "sandbox/filter.h"
#include "sandbox/identity.h"
#include "supervisor/audit/lookup.h"
#include "supervisor/audit/process_table.h"
#include "supervisor/audit/thread_memory.h"

namespace stockade::supervisor {

// The program that a command is about to execute. Init reports it beforehand, since the supervisor
// may be unable to read it from the held call.
struct FirstExec {
  std::string program;
  std::vector<std::string> arguments;
  std::string directory;
};

// Returns the absolute path that an operand of a held call names, as text or by a descriptor.
// Throws as ThreadMemory does.
std::string path_named_by(const sandbox::HeldCall& call,
                          const policies::WatchedCall::Operand& operand);

// Journals what a held call asks for, and predicts from the files whether the call will fail. The
// task could change the arguments before the kernel reads them, so no permission ever depends on
// this.
class CallRecorder {
 public:
  struct Settings {
    int root;
    sandbox::Identity identity;
    bool has_own_mounts;  // The task may then run a program that the supervisor cannot find.
    // False if fanotify records them. If only execve is held, only programs' own files are
    // recorded.
    bool records_opens;
    bool records_failures;
    std::function<void(const SocketAddress&, const sandbox::HeldCall&)> on_connect;
    bool may_chroot = false;  // The task has an image.
  };

  CallRecorder(AuditLog& log, ProcessTable& processes, Settings settings)
      : log_(log), processes_(processes), settings_(std::move(settings)) {}

  // Journals the call. Returns 0, or an errno if its arguments cannot be read. The kernel can read
  // some memory that the supervisor cannot, so such a call must be refused.
  int record_call(int listener, const sandbox::HeldCall& call, const policies::WatchedCall& kind);
  void record_first_exec(const sandbox::HeldCall& call, const FirstExec& first_exec);

 private:
  struct Request {
    std::string path;  // Absolute; empty if the call names none.
    std::string second_path;
    uint64_t flags = 0;
    std::vector<std::string> arguments;
    std::optional<SocketAddress> address;
  };

  Request read_request(const sandbox::HeldCall& call, const policies::WatchedCall& kind);
  void record(const sandbox::HeldCall& call, policies::WatchedCall::Act act, Request request);
  void record_program(pid_t thread, Request request);
  void record_open(const std::string& path, uint64_t flags, bool is_recorded_elsewhere);
  void record_move(const Request& request, store::use::Bits of_source);
  void record_removal(const std::string& path, bool of_directory);
  bool record_outcome(const ResolvedPath& found, int error, store::use::Bits bits);
  ResolvedPath find(const std::string& path, bool follows_last) const;
  int access_error(const ResolvedPath& found, int mode) const;
  int parent_write_error(const ResolvedPath& found) const;

  AuditLog& log_;
  ProcessTable& processes_;
  Settings settings_;
  TaskPid pid_;         // Of the call that is being recorded.
  std::string chroot_;  // Of that call's thread, if it has one.
};

}  // namespace stockade::supervisor
