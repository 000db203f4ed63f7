#include "sandbox/orphaned_exec.h"

#include <linux/magic.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <csignal>

#include "base/clock.h"
#include "base/error.h"
#include "base/os/fd.h"
#include "base/text.h"

namespace stockade::sandbox {
namespace {

uint64_t start_time_of(int process) {
  constexpr size_t kStartTime = 19;  // Counted from the field after the name.
  const std::string stat = read_file(process, "stat");
  const std::string fields = stat.substr(stat.rfind(')') + 1);
  return parse_number<uint64_t>(split(fields, ' ').at(kStartTime)).value();
}

// Returns the process's count of seccomp filters. Commands have one more than init and the exec
// reapers, which tells the two apart after reparenting.
std::string filters_of(int process) {
  const std::string status = read_file(process, "status");
  const size_t line = status.rfind("\nSeccomp_filters:");
  return status.substr(line, status.find('\n', line + 1) - line);
}

}  // namespace

uint64_t OrphanedExec::now() {
  timespec time{};
  check(clock_gettime(CLOCK_BOOTTIME, &time), "read the clock");
  return nanoseconds_of(time) / (kNanosecondsPerSecond / sysconf(_SC_CLK_TCK));
}

bool OrphanedExec::kill_some(int root) const {
  // A nested task can move the mount points of an image.
  const Fd proc = open_if_present(root, "proc", O_PATH | O_NOFOLLOW);
  struct statfs system{};
  if (fstatfs(proc.get(), &system) < 0 || system.f_type != PROC_SUPER_MAGIC) return false;
  const Fd init = open_if_present(proc.get(), "1", O_RDONLY | O_DIRECTORY);
  if (!init) return false;
  // Look for the reaper first: its children become init's only once it has gone.
  const bool has_reaper = status_at(proc.get(), std::to_string(reaper)).has_value();
  const std::string children =
      read_file(init.get(), "task/1/children") + (has_reaper ? std::to_string(reaper) : "");
  bool found = false;
  for (const std::string_view name : split(children, ' ')) {
    try {
      const Fd process = open_at(proc.get(), std::string(name), O_RDONLY | O_DIRECTORY);
      const pid_t pid = parse_number<pid_t>(name).value();
      const bool is_reaper = filters_of(process.get()) == filters_of(init.get());
      if (is_reaper ? pid != reaper
                    : std::pair(start_time_of(process.get()), pid) < std::pair(since, reaper))
        continue;
      found = true;
      syscall(SYS_pidfd_send_signal, process.get(), SIGKILL, nullptr, 0);
    } catch (const Error&) {
      found = true;  // It has just gone, and may have left children since they were listed.
    }
  }
  return found;
}

}  // namespace stockade::sandbox
