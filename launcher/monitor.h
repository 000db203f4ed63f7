#pragma once

#include "launcher/caller_view.h"

namespace stockade::launcher {

// The parent of one worker under root. The worker has only the rights of its caller's user, and
// the monitor does for it the few things that take more. It believes nothing that the worker says.
class Monitor {
 public:
  Monitor(const BrokerContext& office, const protocol::CallerTable& caller_table,
          const protocol::CallerRights& caller_rights, protocol::Job job);

  // Returns the worker's exit code, or becomes one that needs no monitor. `front` is a call's line.
  int run(Channel front);

 private:
  struct Answer {
    Object body;
    std::vector<Fd> fds;
  };

  SiblingProgram::Child start_worker() const;
  bool serve();  // Until the worker says that it is done, or, if this is false, has gone.
  Answer answer(Message& request);
  store::TaskRecord task_named(const Value& id);
  Channel supervisor_of(const Message& request);
  const protocol::Sources& sources() const {
    return is_for_task() ? caller_rights_.for_tasks : caller_rights_.for_calls;
  }
  bool is_for_task() const { return job_.kind == protocol::Job::Kind::kTask; }

  Answer on_task_id(Message& request);
  Answer on_accept(Message& request);
  Answer on_withdrawn(Message& request);
  Answer on_workspace(Message& request);
  Answer on_open(Message& request);
  Answer on_mark(Message& request);
  Answer on_replace(Message& request);
  Answer on_remove(Message& request);
  Answer on_public_key(Message& request);
  Answer on_image_folder(Message& request);
  Answer on_setting(Message& request);
  Answer on_secret(Message& request);
  Answer on_start(Message& request);
  Answer on_sweep(Message& request);
  Answer on_connect(Message& request);
  Answer on_freeze(Message& request);
  Answer on_fetch(Message& request);
  Answer on_put(Message& request);
  Answer on_copy_up(Message& request);
  Answer on_applied(Message& request);
  Answer on_remove_task(Message& request);

  const BrokerContext& context_;
  const protocol::CallerTable& caller_table_;
  const protocol::CallerRights& caller_rights_;
  protocol::Job job_;
  Caller rights_;  // Whose the worker has.
  CallerView window_{context_, caller_rights_};
  bool has_asked_for_folder_ = false;
  std::string image_folder_;
  Channel* worker_ = nullptr;
};

}  // namespace stockade::launcher
