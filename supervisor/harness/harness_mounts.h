#pragma once

#include "base/folder.h"
#include "protocol/control.h"
#include "sandbox/sandbox.h"

namespace stockade::supervisor {

// What a harness brings into a sandbox: its folder, and the run's input.
class HarnessMounts {
 public:
  HarnessMounts(const protocol::RunRequest& request, int snapshot);

  const std::string& snapshot() const { return snapshot_; }
  // `task` is who the sandbox's user is on the host.
  void add_to_task(sandbox::Sandbox& sandbox, int layers, Owner task) const;
  void add_to_check(sandbox::Sandbox& sandbox, int layers, Owner task) const;

 private:
  void add_common_mounts(sandbox::Sandbox& sandbox, int layers, Owner task) const;

  const protocol::RunRequest& request_;
  std::string snapshot_;
  Folder for_task_;
  Folder for_checks_;
};

}  // namespace stockade::supervisor
