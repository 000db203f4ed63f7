#include "sandbox/sandbox.h"

#include <sched.h>

#include "sandbox/init.h"
#include "sandbox/protocol.h"

namespace stockade {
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
    : channel_(std::move(sockets.first)),
      init_(start_init(plan, cgroup, std::move(sockets.second))),
      expects_listeners_(!plan.loopback_ports.empty()) {
  map_task_ids(init_.pid(), plan.identity);
  channel_.send(to_init::kMapped);
}

void Sandbox::attach(const Mount& mount, const std::string& target) {
  channel_.send(to_init::kAttach, {{"target", target}}, {mount.fd()});
}

void Sandbox::pin(const std::string& target) {
  channel_.send(to_init::kPin, {{"target", target}});
}

void Sandbox::cover(const std::string& target) {
  channel_.send(to_init::kCover, {{"target", target}});
}

Sandbox::Started Sandbox::start(const std::vector<Fd>& cgroup_tasks, const Command& command,
                                const std::vector<int>& pipes) {
  channel_.send(to_init::kGo, {}, borrow(cgroup_tasks));
  channel_.send(to_init::kSpawn,
                {{"arguments", Value::list(command.arguments)},
                 {"environment", Value::list(command.environment)},
                 {"directory", command.directory},
                 {"stdio", command.stdio.to_value()}},
                pipes);
  std::vector<Fd> listeners;
  if (expects_listeners_) listeners = channel_.expect(from_init::kListening).fds;
  Message started = channel_.expect(from_init::kStarted);
  set_nonblocking(channel_.fd());
  return {started.take_fd(0), command.stdio.has_terminal() ? started.take_fd(1) : Fd(),
          std::move(listeners), started.body["landlock"].flag()};
}

std::optional<Sandbox::Event> Sandbox::next_event() {
  const std::optional<Message> message = channel_.receive();
  if (!message) return std::nullopt;
  const Value& body = message->body;
  if (message->type == from_init::kStopped) return Event{Event::Kind::kStopped};
  if (message->type == from_init::kExecFailed) {
    return Event{Event::Kind::kExecFailed, body["code"].as<int>()};
  }
  if (message->type != from_init::kExited) throw failure_in(*message);
  return Event{.kind = Event::Kind::kExited,
               .exit = body["code"].is_null() ? Exit{.signal = body["signal"].as<int>()}
                                              : Exit{.code = body["code"].as<int>()}};
}

void Sandbox::signal_command(int signal) {
  try {
    channel_.send(to_init::kSignal, {{"number", signal}});
  } catch (const Error& error) {
    if (error.code() != EAGAIN) throw;  // A flood of signals may lose some, as anywhere.
  }
}

}  // namespace stockade
