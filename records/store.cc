#include "records/store.h"

#include <sys/file.h>
#include <unistd.h>

#include "common/digest.h"
#include "common/error.h"
#include "common/path.h"
#include "common/text.h"
#include "common/tree.h"

namespace stockade {
namespace {

constexpr size_t kIdBytes = 6;

// False if another holds the lock, or held it and removed the file.
bool take_lock(const Fd& file) {
  const int result = flock(file.get(), LOCK_EX | LOCK_NB);
  if (result < 0 && errno == EWOULDBLOCK) return false;
  check(result, "lock a task's claim");
  return status_of(file.get()).st_nlink > 0;
}

// Whoever can write there could steer what the supervisor mounts and removes.
bool is_ours_alone(const Fd& directory) {
  const struct stat status = status_of(directory.get());
  return status.st_uid == geteuid() && (status.st_mode & (S_IRWXG | S_IRWXO)) == 0;
}

Fd open_private_directory(const std::string& path) try {
  Fd directory = open_if_present(AT_FDCWD, path, O_PATH | O_DIRECTORY | O_NOFOLLOW);
  if (!directory) {
    make_directories(path, S_IRWXU);
    directory = open_at(AT_FDCWD, path, O_PATH | O_DIRECTORY | O_NOFOLLOW);
  }
  if (!is_ours_alone(directory)) throw Error(format("{} is not this user's alone", path));
  return directory;
} catch (const Error& error) {
  throw error.with_cure("set STOCKADE_HOME to a directory of your own");
}

}  // namespace

void Claim::record_cgroups(const std::vector<std::string>& directories) {
  write_all(file_.get(), join(directories, "\n") + "\n");
}

std::vector<std::string> Claim::recorded_cgroups() const {
  check(lseek(file_.get(), 0, SEEK_SET), "rewind a task's claim");
  const std::string text = read_all(file_.get());
  const std::vector<std::string_view> lines = split(text, '\n');
  return {lines.begin(), lines.end()};
}

Store::Store(const std::string& path)
    : path_(path), live_(open_private_directory(join_path(path, "live"))) {}

std::vector<Claim> Store::abandoned_claims(const std::string& path) {
  std::vector<Claim> claims;
  const Fd live(open(join_path(path, "live").c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  if (!live || !is_ours_alone(live)) return claims;
  constexpr size_t kMostAtOnce = 256;  // Each holds a descriptor.
  for (std::string& id : list_directory(live.get())) {
    Fd file = open_if_present(live.get(), id, O_RDWR | O_NOFOLLOW);
    if (file && take_lock(file)) claims.emplace_back(std::move(id), std::move(file));
    if (claims.size() == kMostAtOnce) break;
  }
  return claims;
}

Claim Store::claim_new_task() {
  for (;;) {
    std::string id = hex(random_bytes(kIdBytes));
    Fd file = open_at(live_.get(), id, O_RDWR | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR);
    // A sweep may take the claim before it is locked. That one is then the sweep's to remove.
    if (take_lock(file)) return {std::move(id), std::move(file)};
  }
}

Fd Store::make_task_directory(const Claim& claim) const {
  const Fd tasks = open_private_directory(join_path(path_, "tasks"));
  return make_directory(tasks.get(), claim.id(), S_IRWXU);
}

void Store::remove_task(const Claim& claim) const {
  const Fd tasks = open_if_present(live_.get(), "../tasks", O_PATH | O_DIRECTORY | O_NOFOLLOW);
  if (tasks) remove_tree(tasks.get(), claim.id());
  check(unlinkat(live_.get(), claim.id().c_str(), 0), "remove the claim of {}", claim.id());
}

}  // namespace stockade
