#include "sandbox/sandbox.h"

#include <sched.h>

#include "protocol/init.h"
#include "sandbox/init.h"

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
  link_.channel().send(protocol::to_init::kMapped);
}

void Sandbox::give_image(const Mount& root) {
  link_.channel().send(protocol::to_init::kImage, {}, {root.fd()});
}

void Sandbox::attach(const Mount& mount, const std::string& target) {
  link_.channel().send(protocol::to_init::kAttach, {{"target", target}}, {mount.fd()});
}

void Sandbox::add_link(const std::string& target, const std::string& destination) {
  link_.channel().send(protocol::to_init::kLink,
                       {{"target", target}, {"destination", destination}});
}

void Sandbox::pin(const std::string& target) {
  link_.channel().send(protocol::to_init::kPin, {{"target", target}});
}

void Sandbox::cover(const std::string& target) {
  link_.channel().send(protocol::to_init::kCover, {{"target", target}});
}

void Sandbox::place(const Fd& file, const std::vector<std::string>& targets) {
  link_.channel().send(protocol::to_init::kPlace, {{"targets", Value::list(targets)}},
                       {file.get()});
}

TaskSockets Sandbox::take_sockets() {
  return TaskSockets::from(link_.channel().expect(protocol::from_init::kListening));
}

void Sandbox::go(const std::vector<Fd>& cgroup_tasks) {
  link_.channel().send(protocol::to_init::kGo, {}, borrow(cgroup_tasks));
}

void Sandbox::start_shepherd(const Fd& socket) {
  link_.channel().send(protocol::to_init::kShepherd, {}, {socket.get()});
}

void Sandbox::terminate() {
  link_.channel().send(protocol::to_init::kTerminate);
}

void Sandbox::set_paused(bool paused) {
  link_.channel().send(paused ? protocol::to_init::kPause : protocol::to_init::kUnpause);
}

}  // namespace stockade::sandbox
