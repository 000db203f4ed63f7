#pragma once

#include <map>
#include <memory>
#include <set>

#include "base/os/fd.h"
#include "supervisor/audit/log.h"
#include "supervisor/files/private.h"

namespace stockade::supervisor {

// Knows whether a task has opened a private file. It goes by inotify, whose event is queued before
// the open returns, and which watches the file whatever name it is opened by.
class PrivateFileWatch {
 public:
  // Make and remove store::kUnopenedMark.
  static void mark_unopened(int layers);
  static void forget_mark(int layers);

  // Sets the watches, in a child. Call it before the task's first program runs.
  PrivateFileWatch(EventLoop& loop, int root, const PrivatePaths& paths, int layers, Note note);

  // Reads the queued events first, so the answer holds up to this instant.
  bool was_opened();
  // Counts a private file as opened, for the reason `how`. `path` may be empty.
  void note_opened(const std::string& path, const char* how);

 private:
  void await_events();

  int layers_;
  Note note_;
  Fd events_;
  std::unique_ptr<Watch> watch_;
  std::map<int, std::string> watched_;
  std::set<std::string> noted_;
};

}  // namespace stockade::supervisor
