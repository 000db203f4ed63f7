#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string>

#include "base/hidden_paths.h"
#include "base/os/caller.h"
#include "store/layers/manifest.h"
#include "store/layers/view.h"

namespace stockade::store {

inline constexpr uint64_t kMostCapturedEntries = 10'000'000;

// A tree that may change, of which layers are to be made. All paths are relative to it.
struct Source {
  int directory;
  Caller reader;  // Whose rights it is read with. What they cannot read is copied without contents.
  // The tree is a task's upper layer, with whiteouts and marks. If not, it is the host's.
  bool is_upper = false;
  bool is_copy_the_readers = false;  // Whoever owns the originals, as it is without root.

  HiddenPaths hidden;  // Never read or copied.
  // Also hides what the host has made since `hidden` was found. It is asked only about entries that
  // are new or recent. One is recent if it or a directory above it has changed since `hidden_at`,
  // in nanoseconds.
  std::function<bool(const std::string& path, bool is_recent)> hides;
  int64_t hidden_at = 0;
  std::map<std::string, std::string> substitutes;  // The text to copy in place of hidden files.
  std::set<std::string> covered;  // Where other grants will be mounted. Copied without contents.
  // A large hidden or covered path that is stored already stays as it is, and is listed in
  // Scan::retained. Otherwise each task that does not hide it would copy it again.
  bool retains_left_out = false;
};

// What earlier captures of a source have stored.
struct Captured {
  const Manifest& manifest;  // Empty before the first capture.
  const View& view;          // The layers that the manifest describes.
  // Says whether a layer of the view may have lost data to a power cut. Null if none can have.
  std::function<bool(size_t layer)> is_doubtful;
};

// How a source differs from what was captured.
struct Scan {
  Manifest manifest;  // The source as it is, with flags that say what to write.
  std::map<Manifest::Position, std::string> redirects;  // Where renamed directories were before.
  HiddenPaths retained;          // Still in the layers, though the source hides or covers it.
  uint64_t bytes = 0;            // The disk space that the changes need.
  uint64_t entries = 0;          // The count of entries to write.
  bool is_worth_saving = false;  // Even with no change, the manifest now spares more reading.

  bool has_changes() const { return entries > 0; }
};

// Walks the source once. It reads a file only if the times cannot tell whether it has changed.
Scan scan_source(const Source& source, Marks marks, const Captured& before);

// Opens one name as openat() does with O_NOFOLLOW, and also where only the modes of the reader's
// own files are in the way. Call it with the reader's ids.
Fd open_in_source(const Source& source, int directory, const std::string& name, int flags);

// Returns whether a write at this moment could leave the file's times as they are in `status`.
bool is_racy(const struct stat& status);
// Returns whether a process may still write to the file through a mapping, which need not change
// the file's times.
bool may_be_mapped(const Source& source, int file, const struct stat& status);

}  // namespace stockade::store
