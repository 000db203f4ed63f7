#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/harness_run.h"
#include "base/image.h"
#include "base/os/caller.h"
#include "base/os/tree.h"
#include "store/files/root.h"
#include "store/layers/stack.h"

namespace stockade::store {

// A task's task.json: everything that is needed to read the task's files, and to resume or fork it.
// It holds no value from the caller's environment.
struct Definition {
  static constexpr int kFormat = 2;

  Value policy;  // The policy, with what it came to on this host.
  std::vector<std::string> command;
  std::vector<std::string> checks;
  Caller caller;
  std::string workspace_source;  // The host path. Empty if the task has no workspace.
  std::string workspace_target;  // The path inside the task.
  std::vector<CopiedRoot> roots;
  Stacks stacks;
  bool privileged = false;     // Root ran the task, so its overlays use "trusted." xattrs.
  Owner on_host{};             // The owner of the task's files, as the host sees it.
  std::string request_digest;  // Tells whether a second request with the same key is the same.
  std::optional<HarnessRun> harness;
  std::optional<Image> image;
  bool is_disposable = false;  // Retention may remove the task with unapplied changes.
  // {hide, pass_env}: the policy's hide_by_user and pass_env_by_user. Null in a task that was
  // stored before this member existed.
  Value asked;
  int stored_format =
      kFormat;  // Of task.json. A task of format 1 has no stacks until it is migrated.

  // Returns whether the workspace is a copy of a folder of the image.
  bool has_image_folder() const { return image && !image->folder.empty(); }

  // Throws if a newer Stockade wrote the value.
  static Definition from(const Value& value);
  Value to_value() const;
};

// Returns the innermost root that a host path lies beneath, or null.
const CopiedRoot* root_holding(const Definition& definition, const std::string& host_path);

}  // namespace stockade::store
