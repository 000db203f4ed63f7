#pragma once

#include <map>
#include <memory>
#include <set>

#include "supervisor/audit/directory_events.h"
#include "supervisor/files/private.h"

namespace stockade::supervisor {

// Detects whether a task has opened a private file. Inotify queues its event before the open
// returns, and reports the file under any of its names.
class PrivateFileWatch {
 public:
  // Make and remove store::kUnopenedMark.
  static void mark_unopened(int layers);
  static void forget_mark(int layers);

  // Walks the private paths to set the watches. Call it before the loop and the first program run.
  PrivateFileWatch(EventLoop& loop, int root, const PrivatePaths& paths, int layers, Note note);

  // Reads the queued events first, so the answer holds up to this instant.
  bool was_opened();
  // Counts a private file as opened, for the reason `how`. `path` may be empty.
  void note_opened(const std::string& path, const char* how);

 private:
  void await_events();

  int layers_;
  Note note_;
  std::unique_ptr<DirectoryEvents> events_;
  std::unique_ptr<Watch> watch_;
  std::map<int, std::string> watched_;
  std::set<std::string> noted_;
};

}  // namespace stockade::supervisor
