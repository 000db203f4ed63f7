#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/fd.h"

namespace stockade {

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

// The state directory.
class Store {
 public:
  // Makes it if need be. Refuses one that another user could write to.
  explicit Store(const std::string& path);

  // The claims that nobody holds, now held. Looks without making the directory.
  static std::vector<Claim> abandoned_claims(const std::string& path);

  Claim claim_new_task();
  // tasks/ID/. It is opened by path, and so in the mount namespace of the moment.
  Fd make_task_directory(const Claim& claim) const;
  // Removes the task's files, and last its claim.
  void remove_task(const Claim& claim) const;

 private:
  std::string path_;
  Fd live_;
};

}  // namespace stockade
