#include "gateway/confinement.h"

#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include <memory>
#include <vector>

#include "common/error.h"
#include "common/syscalls.h"
#include "common/text.h"

namespace stockade {
namespace {

constexpr std::string_view kCalls =
    // Connections, and the bytes on them.
    "accept accept4 connect shutdown getsockname getsockopt setsockopt splice pipe2 fcntl close "
    // The event loop, and the channel to the supervisor.
    "epoll_ctl epoll_wait epoll_pwait poll ppoll timerfd_settime read write recvmsg sendmsg "
    // The C++ runtime.
    "brk mmap munmap madvise futex clock_gettime getrandom restart_syscall rt_sigreturn exit_group";

void check_libseccomp(int result) {
  if (result < 0) throw Error::from_errno(-result, "load the gateway's filter");
}

}  // namespace

void confine_gateway() {
  check(prctl(PR_SET_DUMPABLE, 0), "become undumpable");
  const std::unique_ptr<void, void (*)(void*)> filter(seccomp_init(SCMP_ACT_ERRNO(EPERM)),
                                                      seccomp_release);
  const auto allow = [&](std::string_view name, const std::vector<scmp_arg_cmp>& tests) {
    const std::optional<int> number = syscall_number(std::string(name));
    if (!number) return;
    check_libseccomp(
        seccomp_rule_add_array(filter.get(), SCMP_ACT_ALLOW, *number, tests.size(), tests.data()));
  };
  for (const std::string_view name : split(kCalls, ' ')) allow(name, {});
  allow("ioctl", {{1, SCMP_CMP_EQ, FIONBIO}});
  allow("socket", {{0, SCMP_CMP_EQ, AF_INET}, {1, SCMP_CMP_EQ, SOCK_STREAM}});
  allow("socket", {{0, SCMP_CMP_EQ, AF_INET6}, {1, SCMP_CMP_EQ, SOCK_STREAM}});
  check_libseccomp(seccomp_load(filter.get()));
}

}  // namespace stockade
