#pragma once

#include <set>
#include <string>

#include "base/hidden_paths.h"
#include "base/value.h"

namespace stockade::store {

// A task's layers are in this subdirectory of its directory. The names below are entries of it.
inline constexpr const char* kFilesDirectory = "files";
inline constexpr const char* kHomeLayer = "home";
inline constexpr const char* kTmpLayer = "tmp";
inline constexpr const char* kVarTmpLayer = "var-tmp";
// With an image, this replaces the three above.
inline constexpr const char* kImageLayer = "root";
// The same in tasks that were stored with "user." marks there even under root.
inline constexpr const char* kUserMarkedImageLayer = "image";
inline constexpr const char* kConversationFile = "conversation.jsonl";
// Says that no private file has been opened. A fork or a later run inherits it. An open removes the
// mark, so recording one needs no free space.
inline constexpr const char* kUnopenedMark = "private-unopened";
// Entries needed only while the task runs.
inline constexpr const char* kTransientPrefix = "work-";

// A host directory of which a task has a writable copy that can be applied: the workspace, a mount
// within it, or the repository of a linked worktree.
struct CopiedRoot {
  std::string source;                  // On the host.
  std::string target;                  // Inside.
  std::string layer;                   // The name of its upper layer, and of its Stack.
  bool is_repository = false;          // The root is the repository of a linked worktree.
  HiddenPaths hidden;                  // Relative to the root, as are the mount points.
  std::set<std::string> mount_points;  // Made for other grants, so not the task's changes.

  static CopiedRoot from(const Value& value);
  Value to_value() const;
};

}  // namespace stockade::store
