#include "gateway/confinement.h"

#include <fcntl.h>
#include <seccomp.h>
#include <sys/ioctl.h>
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
    "accept4 connect shutdown getsockname getsockopt setsockopt splice pipe2 close recvfrom sendto "
    "writev "
    // The event loop, and the channel to the supervisor.
    "epoll_ctl epoll_wait epoll_pwait poll ppoll read write recvmsg sendmsg "
    // The C++ runtime, fibers' stacks and OpenSSL.
    "brk mmap mremap munmap mprotect madvise futex clock_gettime gettimeofday getrandom getpid "
    "restart_syscall rt_sigreturn exit_group";

void check_libseccomp(int result) {
  if (result < 0) throw Error::from_errno(-result, "load the gateway's filter");
}

}  // namespace

void confine_gateway() {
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
  for (const scmp_datum_t command : {F_GETFL, F_SETFL, F_SETFD, F_SETPIPE_SZ})
    allow("fcntl", {{1, SCMP_CMP_EQ, command}});
  for (const scmp_datum_t family : {AF_INET, AF_INET6}) {
    for (const scmp_datum_t type : {SOCK_STREAM, SOCK_DGRAM})  // The second is for DNS.
      allow("socket",
            {{0, SCMP_CMP_EQ, family}, {1, SCMP_CMP_MASKED_EQ, 0xf, type}, {2, SCMP_CMP_EQ, 0}});
  }
  check_libseccomp(seccomp_load(filter.get()));
}

}  // namespace stockade
