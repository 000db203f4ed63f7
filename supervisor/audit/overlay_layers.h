#pragma once

#include <functional>
#include <string>

#include "base/os/fd.h"
#include "supervisor/audit/area.h"

// What an overlay's layers tell of changes that no watch was there to see. Paths are relative to
// the area. Nothing here opens a file that is not a directory.
namespace stockade::supervisor::overlay {

// Opens the directory at `path` beneath `top`, across mounts but by no link. If the result is
// empty, errno says why.
Fd open_directory(int top, const std::string& path, int flags);

// Whether a directory of the upper layer was copied up, and so may show lower files too.
bool is_merged(const Area& area, int upper_directory);

enum class Difference : uint8_t {
  kNone,  // It was copied up only for its mode, or for what lies beneath it.
  kWritten,
  kRemoved,
};
// Says how the entry at `path`, which lies in `upper_directory`, differs from the lower layers.
Difference difference_of(const Area& area, int upper_directory, const std::string& path);

// Calls `visit` for each file that was copied up after `since`, in nanoseconds, and is as it was
// below. Making a hard link does that.
void for_each_unchanged_copy(const Area& area, int64_t since,
                             const std::function<void(const std::string&)>& visit);

// Calls `visit` for all that the lower layers show beneath `path`. False if it is no directory
// there.
bool walk_lower(const Area& area, const std::string& path,
                const std::function<void(const std::string&)>& visit);

}  // namespace stockade::supervisor::overlay
