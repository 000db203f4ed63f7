#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "store/definition.h"
#include "store/layers/view.h"

// Compares a task's copies with their frozen bases.
namespace stockade::store {

class TaskRecord;

// What is at a path: enough to tell whether two versions of the path are the same.
struct Content {
  enum class Type : uint8_t { kNothing, kFile, kLink, kDirectory, kSpecial };

  Type type = Type::kNothing;
  mode_t mode = 0;     // The 0777 bits of a file or a directory.
  std::string digest;  // The SHA-256 of a file's bytes or of a link's target.

  // Reads and hashes a node. Without a node, the type is kNothing.
  static Content of(const View& view, const std::optional<Node>& node);
  static Type type_of(mode_t mode);
  static Content from(const Value& value);
  Value to_value() const;
  bool exists() const { return type != Type::kNothing; }
  bool is_directory() const { return type == Type::kDirectory; }
  bool operator==(const Content&) const = default;
};

// What git's index says of the base's file at a path.
enum class InIndex : uint8_t { kNo, kByName, kWithContent };

// One path that differs between the task's copy and its base.
struct Change {
  size_t root;        // An index into Definition::roots.
  std::string path;   // Relative to that root.
  Content wanted;     // What the task has at the path.
  uint64_t size = 0;  // The size of the task's file.
  Content found;      // What the base has at the path, without a digest.

  bool is_implied = false;  // A directory that is added or deleted along with its contents.
  bool is_hidden = false;   // The task wrote to a path that was hidden from it.

  bool is_oversized = false;        // The file is too large or too deep to be read.
  InIndex in_index = InIndex::kNo;  // See index_lookup.h.

  // Returns whether the change destroys the host's file or link: deletes it, empties it, or
  // replaces it with something of another type.
  bool discards_content() const;
  std::string_view verb() const;  // "added", "modified" or "deleted".
};

// In a list of changes, a directory comes before its contents.
using Changes = std::vector<Change>;
bool comes_before(const Change& one, const Change& other);

inline constexpr size_t kMostChanges = 2'000'000;
// Larger files are not read, because a sparse file costs the task nothing and its reader every
// byte.
inline constexpr off_t kLargestChangedFile = off_t{16} << 30;

// Returns a root as it is on the host now, read with the caller's rights.
View host_view_of(const Definition& definition, const CopiedRoot& root, const FileAccess& access);
// Compares every root with its base. `files` is the directory of the task's upper layers. The time
// depends on the number of changes, and not on the size of the roots, unless a root is a real copy.
// With `has_ended`, the digests of the upper layers are kept for the task's forks.
Changes list_changes(const TaskRecord& record, int files, bool has_ended = false);

// Returns what differs between two tasks of one workspace, with `from` in the place of the base.
// Change::root is an index into the roots of `to`. The layers that both have are not read.
Changes compare_tasks(const TaskRecord& from, int from_files, const TaskRecord& to, int to_files);
// Returns what the host has changed between the base of `from` and that of the later task `to`.
// Change::root is an index into the roots of `from`.
Changes compare_bases(const TaskRecord& from, const TaskRecord& to);
// Returns the root of `from` that compare_tasks() compares with `root`. Throws if there is none.
const CopiedRoot& same_root_in(const Definition& from, const CopiedRoot& root);

// Convert to the stored form, which is a line of JSON for each change, and back.
std::string to_text(const Changes& changes);
Changes changes_from(std::string_view text);

}  // namespace stockade::store
