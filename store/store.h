#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/os/bounded_wait.h"
#include "base/os/fd.h"
#include "base/os/file_access.h"
#include "store/task_record.h"

namespace stockade::store {

// The right to a task's resources. A claim is a locked file in live/, which lists the cgroups that
// the task may have made. The kernel drops the lock however the holder dies. So an unlocked claim
// marks a task that must be cleaned up after, and no pid needs to be trusted.
class Claim {
 public:
  Claim(std::string id, Fd file) : id_(std::move(id)), file_(std::move(file)) {}

  const std::string& id() const { return id_; }
  // Call this before making the cgroups, so that a crash cannot leave one unlisted.
  void record_cgroups(const std::vector<std::string>& directories);
  std::vector<std::string> recorded_cgroups() const;

 private:
  std::string id_;
  Fd file_;
};

// In a store that the launcher keeps: the paths of the user's own directory, and of the launcher.
inline constexpr const char* kUsersHomeFile = "home";
inline constexpr const char* kLauncherSocketFile = "socket";

// The state directory: the claims of live tasks, the tasks' records, and an index of their names.
// The time to start a task does not depend on how many tasks are stored.
class Store {
 public:
  // Makes the directory if it is missing. Throws if another user has any access to it. `access`
  // must outlive the Store and its TaskRecords. `wait_notice` is told of long waits for locks.
  explicit Store(const std::string& path, const FileAccess& access = FileAccess::direct(),
                 WaitNotice wait_notice = {});

  const std::string& path() const { return path_; }
  const FileAccess& access() const { return *access_; }
  const WaitNotice& wait_notice() const { return wait_notice_; }
  // Takes an exclusive flock on `fd`, as lock_or_give_up does.
  void lock_exclusively(int fd, const std::string& what, WaitLimits limits = {}) const;
  // Returns an O_PATH descriptor of a subdirectory, which is made if it is missing. The directory
  // is opened by path, and so in the process's current mount namespace.
  Fd directory(const char* name) const;

  // Locks and returns up to 256 claims whose holders have died. It does not make the state
  // directory, and it removes anything in live/ that is not a regular file.
  static std::vector<Claim> abandoned_claims(const std::string& path);
  // Returns a claim with a new random id.
  Claim claim_new_task() const;
  // Returns nothing if the id has a claim already, whether held or abandoned.
  std::optional<Claim> claim(const std::string& id) const;
  void release(Claim claim) const;
  bool is_claimed(const std::string& id) const;  // The claim is held or abandoned.
  bool is_held(const std::string& id) const;     // The claim's holder is alive.
  std::vector<pid_t> claim_holders(const std::string& id) const;
  // Waits until nobody holds the claim. If the claim still exists then, its holder has died.
  void await_claim(const std::string& id) const;

  // Makes the task's directory, which is empty at first.
  TaskRecord make_task(const std::string& id) const;
  // Returns nothing if no task has exactly this id.
  std::optional<TaskRecord> open_task(const std::string& id) const;
  bool has_begun(const std::string& id) const { return is_claimed(id) || open_task(id); }
  std::vector<std::string> task_ids() const;
  // Removes the task's directory. This works on a full disk.
  void remove_task(const std::string& id) const;

  // Sets a link in index/ to a task's id. `link` is kLastLink, a name_link() or a key_link(). A
  // link may outlive its task.
  void point(const std::string& link, const std::string& id) const;
  // Returns the task that the link names, if that task still exists.
  std::optional<TaskRecord> follow(const std::string& link) const;
  // Hold this lock between following a link and setting it.
  Fd lock_index() const;
  // Removes the links whose tasks have gone.
  void prune_index() const;

 private:
  std::string path_;
  const FileAccess* access_;
  WaitNotice wait_notice_;
  Fd live_;
};

inline constexpr const char* kLastLink = "last";
// Return the index's links for a task's --name and for its idempotency key.
std::string name_link(const std::string& name);
std::string key_link(const std::string& key);

}  // namespace stockade::store
