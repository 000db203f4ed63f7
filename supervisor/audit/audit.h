#pragma once

#include <map>
#include <memory>

#include "protocol/launch_spec.h"
#include "supervisor/audit/call_recorder.h"
#include "supervisor/audit/file_collector.h"

namespace stockade::supervisor {

// What a sandbox's processes reach, gathered from outside it.
class Audit {
 public:
  struct Hooks {
    Note note;
    std::function<void(bool)> hold;  // Freezes the task, or thaws it.
    EventLoop::Callback on_activity;
  };

  // Chooses the collector, on which the filter depends.
  Audit(EventLoop& loop, const protocol::LaunchSpec& spec, bool privileged, Hooks hooks);

  policies::Watching watching() const;
  std::string collector() const;

  // Before the first program runs.
  void begin(int root, pid_t init, const sandbox::Identity& identity,
             const std::map<std::string, Area>& areas, const std::string& workspace);
  int root() const { return root_.get(); }
  // The ids of the mounts that the task shares with nobody, if it can write to the host at all.
  const std::set<uint64_t>& private_mounts() const { return private_mounts_; }
  // As the observer's. Each throws if the journal fails.
  int see(int listener, const sandbox::HeldCall& call, const policies::WatchedCall& kind);
  void see(const sandbox::HeldCall& call, const FirstExec& first_exec);
  void see_denial(const store::Denial& denial, const sandbox::HeldCall& call);
  void see_network(std::string_view event, Object fields);
  // What it does in the task's root is not the task's doing. If it is to be excused only once it
  // has ended, call expect_outsider() before it starts.
  void ignore_outsider(pid_t outsider);
  void expect_outsider();
  // Call it once no process can run, and again before any can.
  void set_frozen(bool is_frozen);
  // Puts all that has happened so far in the journal.
  void catch_up();
  // For when the task's processes have gone.
  void conclude(store::Result& result);
  void stop();

 private:
  struct Connector {
    pid_t thread;
    TaskPid pid;
    bool has_rival = false;  // Another process may be talking to the same place.
    std::chrono::steady_clock::time_point time;
  };

  void note_connect(const SocketAddress& place, const sandbox::HeldCall& call);
  TaskPid search_for_connector(const std::string& place);
  TaskPid connector_of(const std::string& place, bool must_be_alone);

  const protocol::LaunchSpec& spec_;
  Hooks hooks_;
  AuditLog log_;
  ProcessTable processes_;
  std::string warning_;
  Fd root_;
  Fd proc_;
  std::set<uint64_t> private_mounts_;
  std::unique_ptr<FileCollector> files_;
  std::unique_ptr<CallRecorder> call_recorder_;
  std::map<std::string, Connector> connectors_;  // The last to connect to each place, if held.
  std::chrono::steady_clock::time_point searches_paid_until_;
};

}  // namespace stockade::supervisor
