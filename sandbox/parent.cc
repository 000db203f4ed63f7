#include "sandbox/parent.h"

#include <poll.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>

#include "base/json.h"
#include "base/os/process.h"
#include "protocol/init.h"
#include "sandbox/command.h"

namespace stockade::sandbox {

namespace {

// As vfork: this process waits until the child has executed or ended. Copying its memory, only for
// the exec to throw that away, would be a good part of a task's start.
pid_t start_in_shared_memory(std::function<int()> body) {
  constexpr size_t kStackSize = 8 << 20;  // execvp keeps a script's arguments on it.
  void* stack = mmap(nullptr, kStackSize, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
  if (stack == MAP_FAILED) throw Error::from_errno(errno, "make a stack for the command");
  char** const own_environment = environ;
  const pid_t pid =
      check(clone([](void* call) { return (*static_cast<std::function<int()>*>(call))(); },
                  static_cast<char*>(stack) + kStackSize, CLONE_VM | CLONE_VFORK | SIGCHLD, &body),
            "start the command");
  environ = own_environment;
  munmap(stack, kStackSize);
  return pid;
}

}  // namespace

CommandParent::CommandParent(const Plan& plan, Channel& supervisor)
    : plan_(plan), supervisor_(supervisor), children_(receive_signals({SIGCHLD})) {
  Message request = supervisor.expect(protocol::to_init::kSpawn);
  const Value body =
      parse_byte_json(read_all(request.take_fd(request.fds.size() - 1).get(), Channel::kMaxSize));
  next_ = {body["arguments"].texts(), body["environment"].texts(),
           body["directory"].text(),  protocol::Stdio::from(body["stdio"]),
           body["setup"].text(),      body["rests"].flag(),
           body["has_link"].flag()};
  pipes_ = std::move(request.fds);
  pipes_.pop_back();
  if (next_.stdio.has_terminal()) terminal_ = open_terminal(next_.stdio);
  if (next_.setup.empty()) {
    start_command({});
  } else {
    start({next_.setup_arguments(), next_.environment, next_.directory, next_.stdio, next_.setup});
  }
}

void CommandParent::start_command(const std::vector<std::string>& variables) {
  next_.setup.clear();
  Command command = next_.rests ? next_ : std::exchange(next_, {});
  for (const std::string& variable : variables) {
    std::erase_if(command.environment, [&](const std::string& old) {
      return old.starts_with(variable.substr(0, variable.find('=') + 1));
    });
    command.environment.push_back(variable);
  }
  start(command);
  if (!next_.rests) pipes_.clear();
}

void CommandParent::start(const Command& command) {
  const pid_t pid = start_in_shared_memory(
      [&] { return become_command(plan_, command, pipes_, terminal_, supervisor_); });
  if (!command.arguments.empty()) command_ = pid;
}

void CommandParent::end_setup() {
  command_ = 0;
  kill(-1, SIGKILL);
  while (waitpid(-1, nullptr, __WALL) > 0) {
  }
  supervisor_.send(protocol::from_init::kSetUp);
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
      supervisor_.send(protocol::from_init::kStopped);
      continue;
    }
    const Exit exit = Exit::from(child);
    if ((!next_.setup.empty() || next_.rests) && exit.code == 0 && !ends_when_childless_) {
      end_setup();
      return false;
    }
    supervisor_.send(protocol::from_init::kExited, {{"code", exit.code}, {"signal", exit.signal}});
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
    if (message->type != protocol::to_init::kSignal) return message;
    const int signal = message->body["number"].as<int>();
    if (command_ > 0 && kill(-command_, signal) < 0) kill(command_, signal);
  }
  return std::nullopt;
}

}  // namespace stockade::sandbox
