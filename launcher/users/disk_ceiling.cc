#include "launcher/users/disk_ceiling.h"

#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <set>
#include <thread>

#include "base/console.h"
#include "base/os/tree.h"
#include "base/path.h"
#include "policies/units.h"
#include "store/retention.h"

namespace stockade::launcher {
namespace {

using namespace std::chrono_literals;

constexpr const char* kOverMark = "over-ceiling";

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

// A supervisor that was asked before, and is still there, is killed. Returns those asked.
std::set<pid_t> end_live_tasks(const UserContext& user, const std::set<pid_t>& asked) {
  std::set<pid_t> found;
  for (const std::string& name : list_directory(open_at(AT_FDCWD, user.stores(), O_PATH).get())) {
    const store::Store store(join_path(user.stores(), name));
    for (const std::string& id : list_directory(store.directory("live").get())) {
      for (const pid_t supervisor : store.claim_holders(id)) {
        if (supervisor <= 0) continue;
        found.insert(supervisor);
        const bool is_new = !asked.contains(supervisor);
        if (is_new)
          store::leave_notice(store.path(),
                              format("task {} was ended: {}", id, over_ceiling(user).what()));
        kill(supervisor, is_new ? SIGTERM : SIGKILL);
      }
    }
  }
  return found;
}

}  // namespace

// A walk is slow, so it waits until the disk has filled by as much as the user had left. Others may
// free space meanwhile, so it waits no longer than some minutes.
void watch_disk(const UserContext& user) {
  const std::string mark = join_path(user.directory, kOverMark);
  std::set<pid_t> asked;
  uint64_t walk_at_bytes = 0;
  auto walk_at_time = std::chrono::steady_clock::now();
  for (;; std::this_thread::sleep_for(asked.empty() ? 250ms : 10s)) {
    try {
      const uint64_t on_disk = bytes_on_whole_disk(user);
      const auto now = std::chrono::steady_clock::now();
      if (on_disk <= user.most_bytes ||
          (on_disk < walk_at_bytes && now < walk_at_time && asked.empty())) {
        walk_at_bytes = std::min(walk_at_bytes, on_disk + user.most_bytes);
        continue;
      }
      const uint64_t stored = bytes_stored(user);
      const bool is_over = stored > user.most_bytes;
      walk_at_time = now + 5min;
      walk_at_bytes = on_disk + (is_over ? 0 : user.most_bytes - stored) + (1 << 20);
      if (is_over) open_at(AT_FDCWD, mark, O_WRONLY | O_CREAT, 0600);
      asked = is_over ? end_live_tasks(user, asked) : std::set<pid_t>();
    } catch (const Error& error) {
      tell(error.at(format("warning: measuring what user {} has stored", user.uid)));
      std::this_thread::sleep_for(1s);
    }
  }
}

void check_disk(const UserContext& user, double share) {
  const std::string mark = join_path(user.directory, kOverMark);
  if (!status_at(AT_FDCWD, mark)) return;
  const uint64_t stored = bytes_stored(user);
  if (stored <= user.most_bytes) unlink(mark.c_str());
  if (static_cast<double>(stored) > share * static_cast<double>(user.most_bytes))
    throw over_ceiling(user);
}

}  // namespace stockade::launcher
