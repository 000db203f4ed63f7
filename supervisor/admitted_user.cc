#include "supervisor/admitted_user.h"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "store/result.h"

namespace stockade::supervisor {

// A task that has just given its result keeps its slot until its record is sealed.
Fd take_slot(const protocol::AdmittedUser& user) {
  Fd file = open_at(AT_FDCWD, user.slots, O_RDWR | O_CREAT | O_NOFOLLOW, S_IRUSR | S_IWUSR);
  for (int round = 0; round < 20; ++round, usleep(25'000)) {
    for (uint32_t tried = 0; tried < user.most_tasks; ++tried) {
      const off_t slot = (getpid() + tried) % user.most_tasks;
      const struct flock byte{.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = slot, .l_len = 1};
      if (fcntl(file.get(), F_OFD_SETLK, &byte) == 0) return file;
      if (errno != EAGAIN) throw Error::from_errno(errno, "count this user's tasks");
    }
  }
  throw Error(
      ErrorKind::kBusy,
      format("this user has {} live tasks, which is the launcher's ceiling", user.most_tasks),
      store::kTooManyTasksCure);
}

// A hard limit cannot always be raised, and the task then keeps the lower one.
void pass_on_limits(const protocol::AdmittedUser& user, pid_t init) {
  for (const auto& [number, soft, hard] : user.limits) {
    const auto resource = static_cast<__rlimit_resource>(number);
    rlimit limit{static_cast<rlim_t>(soft), static_cast<rlim_t>(hard)};
    if (prlimit(init, resource, &limit, nullptr) == 0) continue;
    check(prlimit(init, resource, nullptr, &limit), "read a limit");
    limit.rlim_cur = std::min<rlim_t>(soft, limit.rlim_max);
    check(prlimit(init, resource, &limit, nullptr), "pass on a limit");
  }
  check(setpriority(PRIO_PROCESS, init, user.nice), "pass on the nice value");
  write_setting(AT_FDCWD, format("/proc/{}/oom_score_adj", init), user.oom_score_adj);
  cpu_set_t processors{};
  for (const int number : user.processors) CPU_SET(number, &processors);
  sched_setaffinity(init, sizeof processors, &processors);  // The launcher's cpuset may have none.
}

std::string reason_to_stop(const protocol::AdmittedUser& user) {
  return status_at(AT_FDCWD, user.disk_mark)
             ? "its user has stored more than the launcher's ceiling; stockade rm or gc makes room"
             : "";
}

void blame_ceilings(const policies::Limits& limits, store::Result& result) {
  const auto is_short_of = [](const auto& peak, const auto& limit) {
    return !limit || (peak && std::cmp_less(*peak, *limit - (*limit / 10)));
  };
  const auto blame = [&](const std::string& budget, std::string& cure) {
    if (budget == "memory"
            ? is_short_of(result.usage.peak_memory_bytes, limits.memory)
            : budget == "processes" && is_short_of(result.usage.peak_processes, limits.processes))
      cure = format(
          "the host or your tasks together ran short: end some, or have root raise your ceiling "
          "with stockade setup --{}",
          budget);
  };
  blame(result.limit.value_or(""), result.cure);
  for (auto& denial : result.denied) {
    if (denial.kind == "budget") blame(denial.target, denial.cure);
  }
}

}  // namespace stockade::supervisor
