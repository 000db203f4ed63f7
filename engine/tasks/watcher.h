#pragma once

#include <optional>

#include "store/task_record.h"

namespace stockade::engine {

// The client that stays behind a detached task, to apply its changes or write its result. While
// this object lives, `wait` and `attach` do not return.
class WatcherLock {
 public:
  explicit WatcherLock(const store::TaskRecord& record);

  // Has them exit with `code`, in place of the code of the run that gave `ended`.
  void fail(const store::Result& ended, int code) const;

 private:
  Fd file_;
};

// Waits for the task's watchers, and returns what `run` would have exited with.
int await_watchers(const store::TaskRecord& record, const store::Result& ended);

}  // namespace stockade::engine
