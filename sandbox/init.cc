#include "sandbox/init.h"

#include <poll.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstring>

#include "common/process.h"
#include "sandbox/command.h"
#include "sandbox/network.h"
#include "sandbox/privileges.h"
#include "sandbox/protocol.h"
#include "sandbox/root.h"
#include "sandbox/skeleton.h"

namespace stockade {
namespace {

void enter_namespaces() {
  try {
    enter_empty_network();
    enter_private_mounts();
    check(unshare(CLONE_NEWIPC), "make an IPC namespace");
    check(sethostname(kHostName, std::strlen(kHostName)), "set the host name");
  } catch (const Error& error) {
    throw explain_namespace_failure(error);
  }
}

// Carries out the supervisor's mounts, and returns its "go".
Message take_mounts(const Root& root, Channel& supervisor) {
  while (std::optional<Message> message = supervisor.receive()) {
    if (message->type == to_init::kGo) return std::move(*message);
    const std::string& target = message->body["target"].text();
    if (message->type == to_init::kAttach) {
      root.attach(Mount(message->take_fd(0)), target);
    } else if (message->type == to_init::kPin) {
      root.pin(target);
    } else if (message->type == to_init::kCover) {
      root.cover(target);
    } else {
      throw Error(format("init did not expect \"{}\"", message->type));
    }
  }
  throw Error("the supervisor has gone");
}

// The namespace comes second, so that the task's cgroups are its root.
void enter_cgroups(const std::vector<Fd>& tasks_files) {
  for (const Fd& tasks : tasks_files) check(write(tasks.get(), "0", 1), "enter a cgroup");
  check(unshare(CLONE_NEWCGROUP), "make a cgroup namespace");
}

// The order of these steps is the confinement. Any failure throws, and then nothing runs.
void confine(const Plan& plan, Channel& supervisor) {
  close_all_but(supervisor.fd());
  die_with_parent(supervisor.fd());
  check(prctl(PR_SET_NAME, "stockade-init"), "name init");
  check(setsid(), "leave the supervisor's session");
  join_new_keyring();
  enter_namespaces();

  supervisor.expect(to_init::kMapped);
  become_task_user(plan.identity);
  const Root root(plan);
  if (!plan.loopback_ports.empty()) {
    supervisor.send(from_init::kListening, {}, borrow(listen_on_loopback(plan.loopback_ports)));
  }

  const Message go = take_mounts(root, supervisor);
  enter_cgroups(go.fds);
  root.enter();
  drop_privileges(plan.identity, plan.nested);
  die_with_parent(supervisor.fd());
}

// Init keeps the terminal open, so that it outlives a command that closes it.
pid_t spawn(const Plan& plan, const Message& request, Terminal& terminal, Channel& supervisor) {
  const Value& body = request.body;
  const Command command{body["arguments"].texts(), body["environment"].texts(),
                        body["directory"].text(), Stdio::from(body["stdio"])};
  if (command.stdio.has_terminal()) terminal = open_terminal(command.stdio);
  const pid_t pid = check(fork(), "start the command");
  if (pid == 0) _exit(become_command(plan, command, request.fds, terminal, supervisor));
  return pid;
}

// True once the command has ended.
bool reap(pid_t command, Channel& supervisor) {
  for (;;) {
    siginfo_t child{};
    check(waitid(P_ALL, 0, &child, WEXITED | WSTOPPED | WNOHANG | __WALL), "reap a process");
    if (child.si_pid == 0) return false;
    if (child.si_pid != command || child.si_code == CLD_TRAPPED) continue;
    if (child.si_code == CLD_STOPPED) {
      supervisor.send(from_init::kStopped);
      continue;
    }
    const Exit exit = Exit::from(child);
    supervisor.send(from_init::kExited, {{"code", exit.code}, {"signal", exit.signal}});
    return true;
  }
}

void serve(const Plan& plan, Channel& supervisor) {
  const Fd children = receive_signals({SIGCHLD});
  Terminal terminal;
  const pid_t command = spawn(plan, supervisor.expect(to_init::kSpawn), terminal, supervisor);
  for (;;) {
    std::array<pollfd, 2> ready = {{{children.get(), POLLIN, 0}, {supervisor.fd(), POLLIN, 0}}};
    check(retry([&] { return poll(ready.data(), ready.size(), -1); }), "wait");
    if (ready[0].revents) {
      signalfd_siginfo delivered{};
      check(read(children.get(), &delivered, sizeof delivered), "read a signal");
      if (reap(command, supervisor)) return;
    }
    if (ready[1].revents) {
      const int signal = supervisor.expect(to_init::kSignal).body["number"].as<int>();
      if (kill(-command, signal) < 0) kill(command, signal);
    }
  }
}

}  // namespace

int run_init(const Plan& plan, Channel& supervisor) {
  try {
    confine(plan, supervisor);
    serve(plan, supervisor);
    return 0;
  } catch (...) {
    supervisor.send_failure(current_error());
    // Stay until the supervisor has read that, or it would report a mere consequence instead.
    while (supervisor.receive()) {
    }
    return 125;
  }
}

}  // namespace stockade
