#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <vector>

namespace stockade::sandbox {

// A cgroup that limits a process together with all the tasks that its descendants start. An earlier
// one of the same name is taken over, with the tasks in it. Dropping this removes the cgroup,
// unless processes are still in it.
class SharedCgroup {
 public:
  struct Request {
    std::string name;
    uint64_t memory;
    uint64_t processes;
    std::string v2_parent;  // If empty, it is found as for a task.
  };

  // Moves the process into the cgroup.
  SharedCgroup(const Request& request, pid_t pid);
  SharedCgroup(const SharedCgroup&) = delete;
  SharedCgroup& operator=(const SharedCgroup&) = delete;
  ~SharedCgroup();

  // What tasks are to have as their configured parent. On v1 they need none, and it is "".
  const std::string& parent_for_tasks() const { return parent_for_tasks_; }

 private:
  std::string make(const std::string& parent, const std::string& name);

  std::vector<std::string> directories_;  // Each comes after its parent.
  std::string parent_for_tasks_;
};

}  // namespace stockade::sandbox
