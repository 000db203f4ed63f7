#include "store/store.h"

#include <unistd.h>

#include <climits>

#include "base/digest.h"
#include "base/error.h"
#include "base/os/tree.h"
#include "base/path.h"
#include "base/text.h"
#include "store/files/task_stacks.h"

namespace stockade::store {
namespace {

constexpr size_t kIdBytes = 6;

// Returns false if another process holds the lock, or held it and removed the file.
bool take_lock(const Fd& file) {
  return lock(file.get(), LOCK_EX | LOCK_NB) && status_of(file.get()).st_nlink > 0;
}

// Anyone who can write to the directory could steer what the supervisor mounts and removes.
bool is_ours_alone(const Fd& directory, const FileAccess& access) {
  const struct stat status = status_of(directory.get());
  // In the user namespace of a launcher's client, root has the id that the owner of /proc has.
  const bool is_owners = status.st_uid == access.state_owner() ||
                         (access.state_owner() == 0 && geteuid() != 0 &&
                          status.st_uid == status_at(AT_FDCWD, "/proc").value().st_uid);
  return is_owners && (status.st_mode & (S_IRWXG | S_IRWXO)) == 0;
}

Fd open_private_directory(const std::string& path, const FileAccess& access) try {
  Fd directory = access.open_if_present(AT_FDCWD, path, O_PATH | O_DIRECTORY | O_NOFOLLOW);
  if (!directory) {
    make_directories(path, S_IRWXU);
    directory = access.open_at(AT_FDCWD, path, O_PATH | O_DIRECTORY | O_NOFOLLOW);
  }
  if (!is_ours_alone(directory, access)) throw Error(format("{} is not this user's alone", path));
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

Store::Store(const std::string& path, const FileAccess& access, WaitNotice wait_notice)
    : path_(path),
      access_(&access),
      wait_notice_(std::move(wait_notice)),
      live_(open_private_directory(join_path(path, "live"), access)) {}

std::vector<Claim> Store::abandoned_claims(const std::string& path) {
  std::vector<Claim> claims;
  const Fd live(open(join_path(path, "live").c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  if (!live || !is_ours_alone(live, FileAccess::direct())) return claims;
  constexpr size_t kMostAtOnce = 256;  // Each holds a descriptor.
  for (std::string& id : list_directory(live.get())) {
    const std::optional<struct stat> status = status_at(live.get(), id);
    if (status && !S_ISREG(status->st_mode)) remove_tree(live.get(), id);
    // A claim that cannot be opened must not keep the others from being swept.
    Fd file(openat(live.get(), id.c_str(), O_RDWR | O_NOFOLLOW | O_CLOEXEC));
    if (file && take_lock(file)) claims.emplace_back(std::move(id), std::move(file));
    if (claims.size() == kMostAtOnce) break;
  }
  return claims;
}

void Store::lock_exclusively(int fd, const std::string& what, WaitLimits limits) const {
  lock_or_give_up(fd, LOCK_EX, what, wait_notice_, limits);
}

Fd Store::directory(const char* name) const {
  return open_private_directory(join_path(path_, name), access());
}

Claim Store::claim_new_task() const {
  for (;;) {
    if (std::optional<Claim> made = claim(hex(random_bytes(kIdBytes)))) return std::move(*made);
  }
}

std::optional<Claim> Store::claim(const std::string& id) const {
  Fd file(openat(live_.get(), id.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!file && errno == EEXIST) return std::nullopt;
  // Before the new file is locked, a sweep may take it for an abandoned claim and remove it.
  lock_exclusively(check(file.get(), "claim task {}", id), "the claim of task " + id);
  if (status_of(file.get()).st_nlink == 0) return claim(id);
  return Claim(id, std::move(file));
}

void Store::release(Claim claim) const {
  const Claim held = std::move(claim);
  check(unlinkat(live_.get(), held.id().c_str(), 0), "remove the claim of {}", held.id());
}

bool Store::is_claimed(const std::string& id) const {
  return access().status_at(live_.get(), id).has_value();
}

bool Store::is_held(const std::string& id) const {
  const Fd file = access().open_if_present(live_.get(), id, O_RDONLY | O_NONBLOCK);
  return file && !lock(file.get(), LOCK_SH | LOCK_NB);
}

std::vector<pid_t> Store::claim_holders(const std::string& id) const {
  const Fd file = access().open_if_present(live_.get(), id, O_RDONLY | O_NONBLOCK);
  return file ? lock_holders(file.get()) : std::vector<pid_t>();
}

void Store::await_claim(const std::string& id) const {
  if (const Fd file = access().open_if_present(live_.get(), id, O_RDONLY | O_NONBLOCK))
    lock(file.get(), LOCK_SH);
}

TaskRecord Store::make_task(const std::string& id) const {
  return {path_, id, make_directory(directory("tasks").get(), id, S_IRWXU), access()};
}

std::optional<TaskRecord> Store::open_task(const std::string& id) const {
  if (id.size() != 2 * kIdBytes || !from_hex(id)) return std::nullopt;
  Fd task = access().open_if_present(AT_FDCWD, format("{}/tasks/{}", path_, id),
                                     O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
  return task ? std::optional(TaskRecord(path_, id, std::move(task), access())) : std::nullopt;
}

std::vector<std::string> Store::task_ids() const {
  return access().list_directory(directory("tasks").get());
}

void Store::remove_task(const std::string& id) const {
  const std::optional<TaskRecord> record = open_task(id);
  if (!record) return;
  std::optional<std::set<std::string>> held;
  try {
    if (record->is_whole()) held = layers_used_by(*record);
  } catch (const Error&) {
    held.reset();  // A damaged task's holds are found by a search.
  }
  record->remove_definition();
  if (held) {
    record->layer_store().release({held->begin(), held->end()}, id);
  } else {
    record->layer_store().sweep(
        [&](const auto&, const std::string& holder) { return holder != id; });
  }
  remove_tree(directory("tasks").get(), id);
}

void Store::point(const std::string& link, const std::string& id) const {
  const Fd index = directory("index");
  const std::string draft = "new-" + id;
  remove_tree(index.get(), draft);
  check(symlinkat(id.c_str(), index.get(), draft.c_str()), "index task {}", id);
  check(renameat(index.get(), draft.c_str(), index.get(), link.c_str()), "index task {}", id);
}

std::optional<TaskRecord> Store::follow(const std::string& link) const {
  const std::string path = format("{}/index/{}", path_, link);
  if (link.find('/') != std::string::npos || link.size() > NAME_MAX) return std::nullopt;
  const Fd entry = access().open_if_present(AT_FDCWD, path, O_PATH | O_NOFOLLOW);
  std::optional<TaskRecord> record = entry ? open_task(read_link(entry.get(), "")) : std::nullopt;
  return record && record->is_whole() ? std::move(record) : std::nullopt;
}

Fd Store::lock_index() const {
  Fd index = open_at(directory("index").get(), ".", O_RDONLY);
  lock_exclusively(index.get(), "the start of another task that has a name or a key");
  return index;
}

void Store::prune_index() const {
  const Fd index = open_at(directory("index").get(), ".", O_RDONLY);
  if (!lock(index.get(), LOCK_EX | LOCK_NB)) return;  // A task is starting. A later pass will do.
  for (const std::string& link : list_directory(index.get())) {
    // Skip the last-task link, which is written without the index lock.
    if (link != kLastLink && !link.starts_with("new-") && !follow(link))
      remove_tree(index.get(), link);
  }
}

std::string name_link(const std::string& name) {
  return "name-" + name;
}

std::string key_link(const std::string& key) {
  return "key-" + sha256_hex(key);
}

}  // namespace stockade::store
