#pragma once

#include <memory>
#include <optional>

#include "base/os/channel.h"
#include "protocol/control.h"
#include "store/store.h"
#include "supervisor/admission.h"
#include "supervisor/control_server.h"
#include "supervisor/harness/attempts.h"
#include "supervisor/sandbox_instance.h"
#include "supervisor/task_state.h"
#include "supervisor/turn_keeper.h"

namespace stockade::supervisor {

// One run of a task, from its client's request to its sealed record. It makes the parts in order
// and connects them. TaskState holds the task's state, and SandboxInstance its processes.
class Task {
 public:
  // `fds` are the files of request::Run.
  Task(Channel& client, protocol::RunRequest request, std::vector<Fd> fds);

  // Returns when the client has its answer and the task's record is closed.
  void run();

 private:
  // Claims the task's id and user ids. Returns false if the request has a task already.
  bool admit();
  void set_up();
  store::TaskRecord open_origin() const;
  Inheritance take_inheritance();
  void inherit_loose_files(int layers) const;
  void report_copying(const std::string& path, uint64_t done, uint64_t total);
  void update_private_mark(int layers) const;
  void refuse_to_hide_inherited_files() const;
  void begin_record();
  void create_services();
  void pause_for_client() const;
  void start();
  void announce_start();
  void receive_from_client();
  void pass_signal(int signal);
  void cancel(const std::string& reason, policies::Duration grace);
  store::Result conclude();
  void close_record();
  void tidy_layers();
  void tell_of_unsaved_disk(const Error& error) const;

  store::Result described(store::Result outcome) const;
  bool is_resumed() const { return request_.origin == protocol::Origin::kResume; }

  Channel& client_;
  protocol::RunRequest request_;
  Fd slot_;  // Among those of an admitted user.
  Fd secrets_;
  std::unique_ptr<HarnessMounts> harness_mounts_;  // Null unless the task runs a harness.
  Fd replay_;
  Fd inherited_;
  protocol::LaunchSpec spec_;
  std::string digest_;
  // The task that this one forks or resumes.
  std::optional<store::Definition> ancestor_;
  int64_t began_;
  std::chrono::steady_clock::time_point next_report_;  // Of the progress of a copy.
  std::vector<store::ProjectBase> bases_;

  bool lacks_temporary_files_ = false;  // Retention had emptied the ancestor's /tmp.

  // In the order that they are made; each may depend on those above it.
  EventLoop loop_;
  std::unique_ptr<store::Store> store_;
  std::unique_ptr<Admission> admission_;
  std::unique_ptr<store::Claim> claim_;
  std::unique_ptr<sandbox::IdLease> lease_;
  std::unique_ptr<SupervisorContext> context_;
  std::unique_ptr<store::TaskRecord> record_;
  std::unique_ptr<SandboxInstance> instance_;
  std::unique_ptr<TaskState> state_;
  std::unique_ptr<Questions> questions_;
  std::unique_ptr<LoopLink> link_;
  std::unique_ptr<Verifier> verifier_;
  std::unique_ptr<Attempts> attempts_;
  std::unique_ptr<TurnKeeper> turns_;  // Null without files.keep_turns.
  std::unique_ptr<ControlServer> control_;
  Fd signals_;
  std::unique_ptr<Watch> signal_watch_;
  Fd tie_;
  std::unique_ptr<Watch> tie_watch_;
  std::unique_ptr<Watch> client_watch_;
};

}  // namespace stockade::supervisor
