#pragma once

#include <deque>
#include <functional>
#include <set>
#include <string>

#include "supervisor/audit/area.h"
#include "supervisor/audit/directory_reader.h"

// Compares an overlay's layers, to find changes that were made before a directory had its watch.
// The lower layers are merged as the kernel merges them, with their whiteouts, opaque directories
// and redirects. Paths are relative to the area. Nothing here opens a file that is not a directory.
namespace stockade::supervisor::overlay {

// Returns whether a directory of the upper layer was copied up, and so may show lower files too.
bool is_merged(const Area& area, int upper_directory);

enum class Difference : uint8_t {
  kNone,  // The entry was copied up only for its mode, or for what lies beneath it.
  kWritten,
  kRemoved,
};
// Says how the entry at `path`, which lies in `upper_directory`, differs from the lower layers.
Difference difference_of(const Area& area, int upper_directory, const std::string& path);

// Calls `visit` for each file that was copied up after `since`, in nanoseconds, but is unchanged.
// Making a hard link leaves such a copy. This walks the upper layer, so keep it off the loop.
void for_each_unchanged_copy(const Area& area, int64_t since,
                             const std::function<void(const std::string&)>& visit);

// Lists a directory of the lower layers and everything beneath it, one entry a step. It lists
// nothing if the lower layers have no directory at `top`, and it leaves out hidden paths.
class LowerWalk {
 public:
  LowerWalk(const Area& area, std::string top) : area_(area), unopened_{std::move(top)} {}

  bool is_done() const { return unopened_.empty() && readers_.empty(); }
  // Opens one directory or reads one entry. Returns a path if the step found one.
  std::optional<std::string> step();

 private:
  std::optional<std::string> open_next();

  const Area& area_;
  std::vector<std::string> unopened_;
  bool is_at_top_ = true;
  std::string directory_;                // The directory that is being listed.
  std::deque<DirectoryReader> readers_;  // One for each layer that has it, from the top down.
  std::set<std::string> shadowed_;       // Its names in the layers that have been read.
};

}  // namespace stockade::supervisor::overlay
