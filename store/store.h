#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/os/bounded_wait.h"
#include "base/os/fd.h"
#include "base/os/file_access.h"
#include "store/task_record.h"

namespace stockade::store {

// The right to a task's resources: a locked file in live/, which lists the cgroups that the task
// may have made. The kernel drops the lock however its holder dies, so an unlocked claim marks a
// task to be cleaned up after, whatever became of its pids.
class Claim {
 public:
  Claim(std::string id, Fd file) : id_(std::move(id)), file_(std::move(file)) {}

  const std::string& id() const { return id_; }
  // Call it before making them.
  void record_cgroups(const std::vector<std::string>& directories);
  std::vector<std::string> recorded_cgroups() const;

 private:
  std::string id_;
  Fd file_;
};

// The state directory. Nothing that starts a task depends on how many it holds.
class Store {
 public:
  // Makes it if need be. Refuses one that another user could write to.
  explicit Store(const std::string& path, const FileAccess& access = FileAccess::direct(),
                 WaitNotice wait_notice = {});

  const std::string& path() const { return path_; }
  const FileAccess& access() const { return *access_; }
  const WaitNotice& wait_notice() const { return wait_notice_; }
  // Takes an exclusive flock on `fd`, as lock_or_give_up does.
  void lock_exclusively(int fd, const std::string& what, WaitLimits limits = {}) const;
  // A directory within it, made if need be. It is opened by path, and so in the mount namespace
  // of the moment.
  Fd directory(const char* name) const;

  // The claims that nobody holds, now held. Looks without making the directory, and removes
  // whatever is there that is no file.
  static std::vector<Claim> abandoned_claims(const std::string& path);
  Claim claim_new_task() const;
  // Empty if another holds it, or has left it for a sweep.
  std::optional<Claim> claim(const std::string& id) const;
  void release(Claim claim) const;
  bool is_claimed(const std::string& id) const;
  bool is_held(const std::string& id) const;  // Claimed, and its holder lives.
  std::vector<pid_t> claim_holders(const std::string& id) const;
  // Returns when nobody holds the claim. If it is still there then, its holder died.
  void await_claim(const std::string& id) const;

  TaskRecord make_task(const std::string& id) const;
  std::optional<TaskRecord> open_task(const std::string& id) const;
  bool has_begun(const std::string& id) const { return is_claimed(id) || open_task(id); }
  std::vector<std::string> task_ids() const;
  // Needs no free space.
  void remove_task(const std::string& id) const;

  // Links in index/ lead from "last", "name-NAME" and "key-DIGEST" to an id. They may outlive it.
  void point(const std::string& link, const std::string& id) const;
  std::optional<TaskRecord> follow(const std::string& link) const;
  // Held while a link is looked at and then set.
  Fd lock_index() const;
  void prune_index() const;

 private:
  std::string path_;
  const FileAccess* access_;
  WaitNotice wait_notice_;
  Fd live_;
};

inline constexpr const char* kLastLink = "last";
std::string name_link(const std::string& name);
std::string key_link(const std::string& key);

}  // namespace stockade::store
