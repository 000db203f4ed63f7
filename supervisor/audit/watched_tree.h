#pragma once

#include <map>
#include <set>

#include "base/os/fd.h"
#include "supervisor/audit/area.h"
#include "supervisor/audit/process_table.h"

namespace stockade::supervisor {

enum class WatchScope : uint8_t {
  kChanges,  // Files that are made, removed, renamed or truncated.
  kChangesAndOpens,
};

// An area whose directories are watched, with what the audit remembers of the area as a whole.
// Paths are relative to `top`.
struct WatchedTree {
  Area area;
  std::string path;  // Of `top`, inside the task and with links resolved.
  Fd top;
  WatchScope scope;
  uint64_t mount_id = 0;
  int64_t watched_since = 0;           // In nanoseconds.
  bool has_exact_link_counts = false;  // A directory with two links has no subdirectory.
  bool hides_actors = false;           // Others use the files too, and the events name no process.
  std::set<std::string> removed_lower_directories;  // Those that have been reported.
  std::map<uint64_t, Actor> linkers;                // By inode, who gave it a new hard link.
  std::set<std::string> new_links;

  // If true, only the directories that have been copied up are watched, so the start needs no
  // walk. Watches on the upper layer report each further copy-up.
  bool follows_upper_layer() const { return scope == WatchScope::kChanges && area.upper >= 0; }

  FileEvent event_at(const std::string& file, store::use::Bits bits, const Actor& actor) const;

  // With a hard link, the task could read a file under another name, and no event would name the
  // original. Call this for each new file, to remember those that are links.
  void remember_if_link(const std::string& file, const Actor& actor, AuditLog& log);
  // Appends a read of the original of each hard link. This walks the tree, so keep it off the loop.
  void find_link_originals(std::vector<FileEvent>& events) const;
};

}  // namespace stockade::supervisor
