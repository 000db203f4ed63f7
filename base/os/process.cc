#include "base/os/process.h"

#include <linux/sched.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"
#include "base/os/channel.h"
#include "base/path.h"

namespace stockade {
namespace {

constexpr int kChildFailed = 125;

long wait_for(int pidfd, siginfo_t& info, rusage& usage) {
  const auto wait = [&] { return syscall(SYS_waitid, P_PIDFD, pidfd, &info, WEXITED, &usage); };
  const long result = retry(wait);
  // An event loop may have made the pidfd non-blocking.
  return result < 0 && errno == EAGAIN && fcntl(pidfd, F_SETFL, 0) == 0 ? retry(wait) : result;
}

uint64_t microseconds(const timeval& time) {
  return time.tv_sec * 1'000'000 + time.tv_usec;
}

}  // namespace

Exit Exit::from(const siginfo_t& info) {
  return info.si_code == CLD_EXITED ? Exit{.code = info.si_status} : Exit{.signal = info.si_status};
}

Process Process::start(const std::function<int()>& body, Options options) {
  int pidfd = -1;
  clone_args arguments{.flags = options.namespaces | CLONE_PIDFD,
                       .pidfd = reinterpret_cast<uintptr_t>(&pidfd),
                       .exit_signal = SIGCHLD};
  if (options.cgroup >= 0) {
    arguments.flags |= CLONE_INTO_CGROUP;
    arguments.cgroup = options.cgroup;
  }
  const long pid = check(syscall(SYS_clone3, &arguments, sizeof arguments), "start a process");
  if (pid != 0) return {static_cast<pid_t>(pid), Fd(pidfd)};
  // Nothing may unwind past here: the objects on this stack belong to the parent.
  try {
    _exit(body());
  } catch (...) {
    _exit(kChildFailed);
  }
}

Process::~Process() {
  if (!pidfd_) return;
  kill();
  siginfo_t info{};
  rusage usage{};
  wait_for(fd(), info, usage);
}

void Process::kill(int signal) const {
  if (pidfd_) syscall(SYS_pidfd_send_signal, fd(), signal, nullptr, 0);
}

Exit Process::wait() {
  siginfo_t info{};
  rusage usage{};
  check(wait_for(fd(), info, usage), "wait for process {}", pid_);
  pidfd_.close();
  cpu_microseconds_ = microseconds(usage.ru_utime) + microseconds(usage.ru_stime);
  return Exit::from(info);
}

Value in_child(const std::function<Value()>& job) {
  std::pair<Fd, Fd> ends = make_socket_pair();
  const Process child = Process::start([&] {
    ends.first.close();
    Channel parent(std::move(ends.second));
    try {
      die_with_parent(parent.fd());
      parent.send("done", {{"value", job()}});
    } catch (...) {
      parent.send_failure(current_error());
    }
    return 0;
  });
  ends.second.close();
  return Channel(std::move(ends.first)).expect("done").body["value"];
}

void die_with_parent(int socket_to_parent) {
  check(prctl(PR_SET_PDEATHSIG, SIGKILL), "arm the parent-death signal");
  pollfd hangup{socket_to_parent, POLLRDHUP, 0};
  if (check(poll(&hangup, 1, 0), "look for the parent") > 0) throw Error("the parent has died");
}

sigset_t mask_signals(int how, const std::vector<int>& signals) {
  sigset_t set;
  sigemptyset(&set);
  for (const int signal : signals) sigaddset(&set, signal);
  check(sigprocmask(how, &set, nullptr), "mask signals");
  return set;
}

Fd receive_signals(const std::vector<int>& signals) {
  const sigset_t set = mask_signals(SIG_BLOCK, signals);
  return Fd(check(signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK), "make a signalfd"));
}

std::vector<char*> exec_array(const std::vector<std::string>& words) {
  std::vector<char*> array;
  array.reserve(words.size() + 1);
  for (const std::string& word : words) array.push_back(const_cast<char*>(word.c_str()));
  array.push_back(nullptr);
  return array;
}

std::string sibling_program(std::string_view name) {
  return join_path(parent_path(read_link(AT_FDCWD, "/proc/self/exe")), name);
}

}  // namespace stockade
