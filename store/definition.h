#pragma once

#include <string>
#include <vector>

#include "base/image.h"
#include "base/os/caller.h"
#include "base/os/tree.h"
#include "store/files/root.h"

namespace stockade::store {

// What is needed to read a task's files and to carry it on: task.json. It holds no value of the
// caller's environment.
struct Definition {
  Value policy;
  std::vector<std::string> command;
  std::vector<std::string> checks;
  Caller caller;
  std::string workspace_source;  // Empty if there is none.
  std::string workspace_target;
  std::vector<CopiedRoot> roots;
  // Host changes after this are not in the copy. A fork or a resumed task inherits it.
  int64_t began = 0;
  bool privileged = false;
  Owner on_host{};  // Whose the task's files are.
  std::string request_digest;
  Value harness;  // As in the request.
  std::optional<Image> image;
  bool is_disposable = false;  // As in the request of its latest run.
  // {hide, pass_env}: the policy's asked_hide and asked_env. Null in a task of format 1.
  Value asked;

  bool has_image_folder() const { return image && !image->folder.empty(); }

  static Definition from(const Value& value);
  Value to_value() const;
};

}  // namespace stockade::store
