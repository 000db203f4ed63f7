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
  // Layers pass to a fork or a later run, and with them this mark. It is the lack of one that
  // closes the gate, so that doing so needs no free space.
  static constexpr const char* kUnopenedMark = "private-unopened";
  static void mark_unopened(int layers);
  static void forget_mark(int layers);

  // Before the task's first program runs.
  PrivateFileWatch(EventLoop& loop, int root, const PrivatePaths& paths, int layers, Note note);

  // Up to this instant.
  bool was_opened();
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
