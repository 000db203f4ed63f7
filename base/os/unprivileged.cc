#include "base/os/unprivileged.h"

#include <grp.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/os/process.h"
#include "base/text.h"

namespace stockade {
namespace {

constexpr int kJobFailed = 1;  // The output is then the error's code, a space, and its cause.
constexpr size_t kLongestError = 16 << 10;

// The child begins with all of its parent's mappings.
void limit_growth() {
  constexpr rlim_t kMostGrowth = rlim_t{2} << 30;
  const std::string sizes = read_file(AT_FDCWD, "/proc/self/statm");
  const rlim_t pages = parse_number<rlim_t>(sizes.substr(0, sizes.find(' '))).value();
  rlimit limit{};
  check(getrlimit(RLIMIT_AS, &limit), "read the limit of memory");
  limit.rlim_max = limit.rlim_cur = std::min(limit.rlim_cur, pages * getpagesize() + kMostGrowth);
  check(setrlimit(RLIMIT_AS, &limit), "limit memory");
}

void become_for_good(const Caller& caller) {
  check(setgroups(caller.groups.size(), caller.groups.data()), "set the groups");
  check(setresgid(caller.gid, caller.gid, caller.gid), "take group id {}", caller.gid);
  check(setresuid(caller.uid, caller.uid, caller.uid), "take user id {}", caller.uid);
  // The caller must not read this copy of root's memory.
  check(prctl(PR_SET_DUMPABLE, 0), "forbid tracing");
  // With some securebits, a change of ids keeps the capabilities.
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> none{};
  check(syscall(SYS_capset, &header, none.data()), "drop capabilities");
  check(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "forbid new privileges");
}

}  // namespace

std::string run_unprivileged(const Caller& caller, std::vector<int> kept, size_t limit,
                             const std::function<std::string()>& job) {
  if (getuid() != 0 || caller.uid == 0) return job();
  std::pair<Fd, Fd> ends = make_socket_pair();
  Process child = Process::start([&] {
    const int parent = ends.second.get();
    try {
      kept.push_back(parent);
      close_all_but(kept);
      limit_growth();
      become_for_good(caller);
      die_with_parent(parent);
      write_all(parent, job());
      return 0;
    } catch (...) {
      const Error error = current_error();
      write_all(parent, format("{} {}", error.code(), error.what()).substr(0, kLongestError));
      return kJobFailed;
    }
  });
  ends.second.close();
  std::string output = read_all(ends.first.get(), std::max(limit, kLongestError));
  const Exit exit = child.wait();
  if (exit.code == 0 && output.size() <= limit) return output;
  const size_t space = output.find(' ');
  if (exit.code != kJobFailed || space == std::string::npos)
    throw Error(format("a process that reads files as user {} failed", caller.uid), "try again");
  throw Error(printable(output.substr(space + 1)), {},
              parse_number<int>(output.substr(0, space)).value_or(0));
}

}  // namespace stockade
