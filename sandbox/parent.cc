#include "sandbox/parent.h"

#include <poll.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>

#include "common/json.h"
#include "common/process.h"
#include "sandbox/command.h"
#include "sandbox/protocol.h"

namespace stockade {

CommandParent::CommandParent(const Plan& plan, Channel& supervisor)
    : supervisor_(supervisor), children_(receive_signals({SIGCHLD})) {
  Message request = supervisor.expect(to_init::kSpawn);
  const Value body =
      parse_byte_json(read_all(request.take_fd(request.fds.size() - 1).get(), Channel::kMaxSize));
  const Command command{body["arguments"].texts(), body["environment"].texts(),
                        body["directory"].text(), Stdio::from(body["stdio"])};
  if (command.stdio.has_terminal()) terminal_ = open_terminal(command.stdio);
  const pid_t pid = check(fork(), "start the command");
  if (pid == 0) _exit(become_command(plan, command, request.fds, terminal_, supervisor));
  if (!command.arguments.empty()) command_ = pid;
}

// True when it is time to end.
bool CommandParent::reap() {
  for (;;) {
    siginfo_t child{};
    const int result = waitid(P_ALL, 0, &child, WEXITED | WSTOPPED | WNOHANG | __WALL);
    if (result < 0 && errno == ECHILD) return ends_when_childless_;
    check(result, "reap a process");
    if (child.si_pid == 0) return false;
    if (child.si_pid != command_ || child.si_code == CLD_TRAPPED) continue;
    if (child.si_code == CLD_STOPPED) {
      supervisor_.send(from_init::kStopped);
      continue;
    }
    const Exit exit = Exit::from(child);
    supervisor_.send(from_init::kExited, {{"code", exit.code}, {"signal", exit.signal}});
    return true;
  }
}

std::optional<Message> CommandParent::next_request() {
  while (!(ends_when_childless_ && reap())) {
    std::array<pollfd, 2> ready = {{{children_.get(), POLLIN, 0}, {supervisor_.fd(), POLLIN, 0}}};
    check(retry([&] { return poll(ready.data(), ready.size(), -1); }), "wait");
    if (ready[0].revents) {
      signalfd_siginfo delivered{};
      check(read(children_.get(), &delivered, sizeof delivered), "read a signal");
      if (reap()) break;
    }
    if (!ready[1].revents) continue;
    std::optional<Message> message = supervisor_.receive();
    if (!message) throw Error("the supervisor has gone");
    if (message->type != to_init::kSignal) return message;
    const int signal = message->body["number"].as<int>();
    if (command_ > 0 && kill(-command_, signal) < 0) kill(command_, signal);
  }
  return std::nullopt;
}

}  // namespace stockade
