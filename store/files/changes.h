#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "store/definition.h"
#include "store/files/view.h"

namespace stockade::store {

// What stands at a path.
struct Content {
  enum class Type : uint8_t { kNothing, kFile, kLink, kDirectory, kSpecial };

  Type type = Type::kNothing;
  mode_t mode = 0;     // The 0777 bits, of a file or a directory.
  std::string digest;  // Of a file's bytes or a link's target.

  static Content of(const View& view, const std::optional<Node>& node);
  static Type type_of(mode_t mode);
  static Content from(const Value& value);
  Value to_value() const;
  bool exists() const { return type != Type::kNothing; }
  bool is_directory() const { return type == Type::kDirectory; }
  bool operator==(const Content&) const = default;
};

// One path that differs between the task's copy and the host.
struct Change {
  size_t root;  // Among the definition's.
  std::string path;
  Content wanted;
  uint64_t size = 0;

  // The host's path when the list was made. Of its content, only the type and mode are known.
  Content found;
  uint64_t inode = 0;
  int64_t ctime = 0;

  bool is_stale = false;    // The host had changed it since the task began.
  bool is_implied = false;  // A directory that comes or goes with what it holds.
  bool is_hidden = false;   // The task put it where a hidden path is.

  bool is_oversized = false;  // Too large or too deep to be read.

  // Whether the host's file or link goes and leaves no content behind: it is deleted, emptied, or
  // replaced by something of another type.
  bool discards_content() const;
  std::string_view verb() const;  // "added", "modified" or "deleted".
};

// A directory comes before what it holds.
using Changes = std::vector<Change>;

inline constexpr size_t kMostChanges = 2'000'000;
// A sparse file costs its maker nothing, and its reader every byte.
inline constexpr off_t kLargestChangedFile = off_t{16} << 30;

View view_of(const Definition& definition, const CopiedRoot& root, int layers,
             const FileAccess& access = FileAccess::direct());
View host_view_of(const Definition& definition, const CopiedRoot& root, const FileAccess& access);
// The work is in proportion to the changes, unless a root is a real copy.
Changes list_changes(const Definition& definition, int layers,
                     const FileAccess& access = FileAccess::direct());
// Notes what a real copy holds before the task starts.
void write_manifest(const CopiedRoot& root, int layers);

// An entry a line.
std::string to_text(const Changes& changes);
Changes changes_from(std::string_view text);

}  // namespace stockade::store
