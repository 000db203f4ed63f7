#include "gateway/confinement.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <vector>

#include "base/os/self_filter.h"

namespace stockade::gateway {
namespace {

constexpr std::string_view kCalls =
    // Connections, and the bytes on them.
    "accept4 connect shutdown getsockname getsockopt setsockopt splice pipe2 close recvfrom sendto "
    "writev "
    // The event loop, and the channel to the supervisor.
    "epoll_ctl epoll_wait epoll_pwait poll ppoll read write recvmsg sendmsg "
    // The C++ runtime, fibers' stacks and OpenSSL.
    "brk mmap mremap munmap mprotect madvise futex clock_gettime gettimeofday getrandom getpid "
    "restart_syscall rt_sigreturn exit_group"
#ifdef BOOST_USE_UCONTEXT  // Only under sanitizers.
    " rt_sigprocmask sigaltstack"
#endif
    ;

}  // namespace

void confine_gateway() {
  constexpr uint64_t kAll = UINT64_MAX;
  std::vector<SyscallRule> rules = {{"ioctl", {{1, kAll, FIONBIO}}}};
  for (const uint64_t command : {F_GETFL, F_SETFL, F_SETFD, F_SETPIPE_SZ})
    rules.push_back({"fcntl", {{1, kAll, command}}});
  for (const uint64_t family : {AF_INET, AF_INET6}) {
    for (const uint64_t type : {SOCK_STREAM, SOCK_DGRAM})  // Datagrams are for DNS.
      rules.push_back({"socket", {{0, kAll, family}, {1, 0xf, type}, {2, kAll, 0}}});
  }
  restrict_own_syscalls(kCalls, rules);
}

}  // namespace stockade::gateway
