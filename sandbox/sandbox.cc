#include "sandbox/sandbox.h"

#include <sched.h>

#include "base/os/caller.h"
#include "protocol/init.h"
#include "sandbox/init.h"
#include "sandbox/late_mount.h"

namespace stockade::sandbox {
namespace {

// Init makes the slower namespaces itself, while the supervisor gets on with other work.
Process start_init(const Plan& plan, int cgroup, Fd socket) {
  Channel supervisor(std::move(socket));
  try {
    return Process::start([&] { return run_init(plan, supervisor); },
                          {CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWUTS, cgroup});
  } catch (const Error& error) {
    throw explain_namespace_failure(error.at("making the task's namespaces"));
  }
}

}  // namespace

std::vector<std::string> Sandbox::namespaces() {
  return {"user", "mount", "pid", "network", "ipc", "uts", "cgroup"};
}

Sandbox::Sandbox(const Plan& plan, int cgroup) : Sandbox(plan, cgroup, make_socket_pair()) {}

Sandbox::Sandbox(const Plan& plan, int cgroup, std::pair<Fd, Fd> sockets)
    : link_(std::move(sockets.first)), init_(start_init(plan, cgroup, std::move(sockets.second))) {
  map_task_ids(init_.pid(), plan.identity);
  link_.send(protocol::to_init::Mapped{});
}

void Sandbox::give_image(const Mount& root) {
  link_.send(protocol::to_init::ImageRoot{root.fd()});
}

void Sandbox::attach(const Mount& mount, const std::string& target) {
  link_.send(protocol::to_init::Attach{target, mount.fd()});
}

void Sandbox::add_link(const std::string& target, const std::string& destination) {
  link_.send(protocol::to_init::AddLink{target, destination});
}

void Sandbox::pin(const std::string& target) {
  link_.send(protocol::to_init::Pin{target});
}

void Sandbox::cover(const std::string& target) {
  link_.send(protocol::to_init::Cover{target});
}

void Sandbox::place(const Fd& file, const std::vector<std::string>& targets) {
  link_.send(protocol::to_init::Place{targets, file.get()});
}

TaskSockets Sandbox::take_sockets() {
  return TaskSockets::receive_from(link_.channel());
}

void Sandbox::go(const std::vector<Fd>& cgroup_tasks) {
  // Rootless, this cannot be opened once init is undumpable.
  mount_namespace_ = open_at(AT_FDCWD, format("/proc/{}/ns/mnt", init_.pid()), O_RDONLY);
  link_.send(protocol::to_init::Go{borrow(cgroup_tasks)});
}

void Sandbox::attach_late(const Mount& mount, const std::string& target, Owner user) const {
  in_child([&] {
    check(setns(mount_namespace_.get(), CLONE_NEWNS), "enter the task's mounts");
    const AsCaller as_user({.uid = user.uid, .gid = user.gid});
    attach_in_running_root(mount, target);
    return Value();
  });
}

void Sandbox::start_exec_reaper(const Fd& socket) {
  link_.send(protocol::to_init::StartExecReaper{socket.get()});
}

void Sandbox::terminate() {
  link_.send(protocol::to_init::Terminate{});
}

void Sandbox::set_paused(bool paused) {
  if (paused) return link_.send(protocol::to_init::Pause{});
  link_.send(protocol::to_init::Unpause{});
}

}  // namespace stockade::sandbox
