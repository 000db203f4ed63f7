#pragma once

#include <string>
#include <vector>

#include "base/os/process.h"
#include "sandbox/command_link.h"
#include "sandbox/mount.h"
#include "sandbox/plan.h"

namespace stockade::sandbox {

// The supervisor's handle on a sandbox. Init makes the namespaces and the system directories, while
// the supervisor prepares the other mounts and sends them through this object. Dropping it kills
// every process in the sandbox, and waits until they have gone.
class Sandbox {
 public:
  // The kinds of namespace that every sandbox has to itself.
  static std::vector<std::string> namespaces();

  // Starts init, in the v2 directory `cgroup` unless that is -1.
  Sandbox(const Plan& plan, int cgroup);

  void give_image(const Mount& root);  // Call this first, if the plan has an image.
  // As Root's functions of the same names. A parent must come before what lies within it.
  void attach(const Mount& mount, const std::string& target);
  void add_link(const std::string& target, const std::string& destination);
  void pin(const std::string& target);
  void cover(const std::string& target);
  void place(const Fd& file, const std::vector<std::string>& targets);
  TaskSockets take_sockets();
  // Has init enter the new root and drop its privileges.
  void go(const std::vector<Fd>& cgroup_tasks);
  // Adds a mount after go(). A missing mount point is made with the host's ids of `user`.
  void attach_late(const Mount& mount, const std::string& target, Owner user) const;
  void release_mounts() { mount_namespace_.close(); }

  CommandLink& link() { return link_; }  // For the task's own command.
  // Has init start an exec reaper that talks on `socket`.
  void start_exec_reaper(const Fd& socket);
  // Sends SIGTERM to every process.
  void terminate();
  // Stops or continues every process, for a host with no freezer. Init answers a stop with
  // from_init::Paused.
  void set_paused(bool paused);

  // Init ends only after every other process of the task.
  Process& init() { return init_; }

 private:
  Sandbox(const Plan& plan, int cgroup, std::pair<Fd, Fd> sockets);

  CommandLink link_;
  Process init_;
  Fd mount_namespace_;
};

}  // namespace stockade::sandbox
