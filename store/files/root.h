#pragma once

#include <set>
#include <string>

#include "base/hidden_paths.h"
#include "base/value.h"

namespace stockade::store {

// What a task keeps is in files/ of its directory. These are the names there.
inline constexpr const char* kFilesDirectory = "files";
inline constexpr const char* kHomeLayer = "home";
inline constexpr const char* kTmpLayer = "tmp";
inline constexpr const char* kVarTmpLayer = "var-tmp";
inline constexpr const char* kImageLayer = "image";  // In place of those three.
inline constexpr const char* kConversationFile = "conversation.jsonl";
inline constexpr const char* kTransientPrefix = "work-";  // Of use only while the task runs.

// A host directory of which a task has a writable copy that can be applied: the workspace, a mount
// within it, or the repository of a linked worktree.
struct CopiedRoot {
  std::string source;  // On the host.
  std::string target;  // Inside.
  std::string layer;   // An overlay's upper layer, or the whole copy.
  bool is_real_copy = false;
  bool is_repository = false;
  HiddenPaths hidden;                  // Relative, as all paths within a root are.
  std::set<std::string> mount_points;  // Made for other grants, and so no work of the task's.

  // Of a real copy: what each path was when it was copied.
  std::string manifest() const { return layer + ".manifest"; }

  static CopiedRoot from(const Value& value);
  Value to_value() const;
};

}  // namespace stockade::store
