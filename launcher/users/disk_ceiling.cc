#include "launcher/users/disk_ceiling.h"

#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <map>
#include <thread>

#include "base/console.h"
#include "base/os/tree.h"
#include "base/path.h"
#include "base/text.h"
#include "policies/units.h"
#include "store/retention.h"

namespace stockade::launcher {
namespace {

using namespace std::chrono_literals;

using Clock = std::chrono::steady_clock;
using AskedToStop = std::map<pid_t, Clock::time_point>;

uint64_t bytes_stored(const UserContext& user) {
  return tree_size(open_at(AT_FDCWD, user.stores(), O_PATH | O_DIRECTORY).get());
}

uint64_t bytes_on_whole_disk(const UserContext& user) {
  struct statvfs disk{};
  check(statvfs(user.directory.c_str(), &disk), "look at the launcher's disk");
  return (disk.f_blocks - disk.f_bfree) * disk.f_frsize;
}

Error over_ceiling(const UserContext& user) {
  return {ErrorKind::kBusy,
          format("this user has stored more than {}, which is the launcher's ceiling",
                 policies::spell_size(user.most_bytes)),
          "free some with stockade rm or gc, or have root raise it with stockade setup --disk"};
}

// The kernel names a lock's holder by a pid that may since have become anybody's.
void signal_supervisor(const UserContext& user, pid_t pid, int signal) {
  const Fd process(syscall(SYS_pidfd_open, pid, 0));
  const auto cgroups = read_if_present(AT_FDCWD, format("/proc/{}/cgroup", pid));
  if (process && cgroups && cgroups->find("/" + user.cgroup_name()) != std::string::npos)
    syscall(SYS_pidfd_send_signal, process.get(), signal, nullptr, 0);
}

// A supervisor that is still there some seconds after it was asked is killed. Returns those asked.
AskedToStop end_live_tasks(const UserContext& user, const AskedToStop& asked) {
  AskedToStop found;
  for (const std::string& name : list_directory(open_at(AT_FDCWD, user.stores(), O_PATH).get())) {
    const store::Store store(join_path(user.stores(), name));
    for (const std::string& id : list_directory(store.directory("live").get())) {
      for (const pid_t supervisor : store.claim_holders(id)) {
        const bool is_new = !asked.contains(supervisor);
        found[supervisor] = is_new ? Clock::now() : asked.at(supervisor);
        if (is_new)
          store::leave_notice(store.path(),
                              format("task {} was ended: {}", id, over_ceiling(user).what()));
        if (is_new || Clock::now() > found[supervisor] + 30s)
          signal_supervisor(user, supervisor, is_new ? SIGTERM : SIGKILL);
      }
    }
  }
  return found;
}

}  // namespace

// A walk is slow, so it waits until the disk has filled by as much as the user had left. Others may
// free space meanwhile, so it waits no longer than some minutes.
void watch_disk(const UserContext& user) {
  AskedToStop asked;
  uint64_t walk_at_bytes = 0;
  auto walk_at_time = Clock::now();
  for (;; std::this_thread::sleep_for(250ms)) {
    try {
      const uint64_t on_disk = bytes_on_whole_disk(user);
      const auto now = Clock::now();
      if (on_disk <= user.most_bytes ||
          (on_disk < walk_at_bytes && now < walk_at_time && asked.empty())) {
        walk_at_bytes = std::min(walk_at_bytes, on_disk + user.most_bytes);
        continue;
      }
      const uint64_t stored = bytes_stored(user);
      const bool is_over = stored > user.most_bytes;
      walk_at_time = now + 5min;
      walk_at_bytes = on_disk + (is_over ? 0 : user.most_bytes - stored) + (1 << 20);
      if (is_over && (!asked.empty() || !status_at(AT_FDCWD, user.disk_mark())))
        replace_file(open_at(AT_FDCWD, user.directory, O_PATH).get(), base_name(user.disk_mark()),
                     std::to_string(stored));
      asked = is_over ? end_live_tasks(user, asked) : AskedToStop();
    } catch (const Error& error) {
      tell(error.at(format("warning: measuring what user {} has stored", user.uid)));
      std::this_thread::sleep_for(1s);
    }
  }
}

void check_room_for_tasks(const UserContext& user) {
  if (!status_at(AT_FDCWD, user.disk_mark())) return;
  if (bytes_stored(user) > user.most_bytes) throw over_ceiling(user);
  unlink(user.disk_mark().c_str());
}

// The watch may not have seen the last that the ended tasks wrote.
void check_room_for_records(const UserContext& user) {
  for (int tries = 0; const auto mark = read_if_present(AT_FDCWD, user.disk_mark()); ++tries) {
    if (bytes_stored(user) <= parse_number<uint64_t>(*mark).value_or(0) + (user.most_bytes / 4))
      return;
    if (tries == 4) throw over_ceiling(user);
    std::this_thread::sleep_for(500ms);
  }
}

}  // namespace stockade::launcher
