// stockade-service: the front of the service, which parses all of its traffic. The launcher starts
// it with no privilege and an empty environment, and it can open no file and dial nobody.

#include <fcntl.h>
#include <malloc.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>

#include "base/os/self_filter.h"
#include "service/front/acceptor.h"

namespace stockade::service {
namespace {

constexpr std::string_view kCalls =
    // Connections, and the lines to the launcher and its workers.
    "accept4 shutdown setsockopt close read write recvfrom sendto recvmsg sendmsg poll ppoll pipe2 "
    "memfd_create lseek fstat "
    // Threads, the C++ runtime and OpenSSL.
    "brk mmap mremap munmap mprotect madvise futex rseq set_robust_list rt_sigprocmask "
    "rt_sigaction rt_sigreturn "
    "clock_gettime gettimeofday getrandom getpid gettid restart_syscall exit exit_group";

void confine() {
  constexpr uint64_t kAll = UINT32_MAX;
  keep_to_calls(kCalls, {{"clone", {{0, CLONE_THREAD, CLONE_THREAD}}},
                         {.name = "clone3", .quiet_error = ENOSYS},
                         {"fcntl", {{1, kAll, F_ADD_SEALS}}},
                         {"socketpair", {{0, kAll, AF_UNIX}, {1, 0xf, SOCK_STREAM}}},
                         {"newfstatat", {{3, kAll, AT_EMPTY_PATH}}}});
}

void serve(LauncherLink& hatch) {
  check(prctl(PR_SET_DUMPABLE, 0), "become undumpable");
  close_all_but(kChannelFd);
  std::signal(SIGPIPE, SIG_IGN);
  mallopt(M_ARENA_MAX, 2);
  rlimit files{};
  check(getrlimit(RLIMIT_NOFILE, &files), "read a limit");
  files.rlim_cur = files.rlim_max;
  check(setrlimit(RLIMIT_NOFILE, &files), "raise a limit");

  Message start = hatch.channel.expect(protocol::kServe);
  void* tls = start.fds.size() > 2 ? make_tls_context(read_all(start.take_fd(2).get()),
                                                      read_all(start.take_fd(3).get()))
                                   : nullptr;
  start.fds.resize(std::min<size_t>(start.fds.size(), 2));
  confine();
  if (start.fds.empty()) {
    hatch.channel.send(protocol::kReady);
    return serve_stdio(hatch);
  }
  Site site(hatch, start.body["hosts"].is_null() ? std::vector<std::string>()
                                                 : start.body["hosts"].texts());
  hatch.channel.send(protocol::kReady);
  Acceptor(site, std::move(start.fds), tls).run();
}

}  // namespace
}  // namespace stockade::service

int main() {  // NOLINT(bugprone-exception-escape): with no launcher, there is nobody to tell.
  using namespace stockade;
  using namespace stockade::service;
  service::LauncherLink hatch{Channel(Fd(kChannelFd))};
  try {
    service::serve(hatch);
    return 0;
  } catch (...) {
    hatch.channel.send_failure(current_error());
    return 1;
  }
}
