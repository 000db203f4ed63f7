#pragma once

#include <string>
#include <vector>

#include "base/os/process.h"
#include "sandbox/command_link.h"
#include "sandbox/mount.h"
#include "sandbox/plan.h"

namespace stockade::sandbox {

// A sandbox, from outside. Init builds its half while the owner prepares mounts and hands them
// over. Dropping it kills every process of the task and waits until they have gone.
class Sandbox {
 public:
  static std::vector<std::string> namespaces();

  // Init is born in `cgroup`, a v2 directory, unless that is -1.
  Sandbox(const Plan& plan, int cgroup);

  void give_image(const Mount& root);  // First, if the plan has one.
  // As Root's functions of the same names. A parent must come before what lies within it.
  void attach(const Mount& mount, const std::string& target);
  void add_link(const std::string& target, const std::string& destination);
  void pin(const std::string& target);
  void cover(const std::string& target);
  void place(const Fd& file, const std::vector<std::string>& targets);
  TaskSockets take_sockets();
  // Has init finish the sandbox.
  void go(const std::vector<Fd>& cgroup_tasks);

  CommandLink& link() { return link_; }  // For the task's own command.
  // Has init start a shepherd that talks on `socket`.
  void start_exec_reaper(const Fd& socket);
  // Sends SIGTERM to every process.
  void terminate();
  // Stops or continues every process, where there is no freezer. A kPaused event follows the stop.
  void set_paused(bool paused);

  // Init ends only after every other process of the task.
  Process& init() { return init_; }

 private:
  Sandbox(const Plan& plan, int cgroup, std::pair<Fd, Fd> sockets);

  CommandLink link_;
  Process init_;
};

}  // namespace stockade::sandbox
