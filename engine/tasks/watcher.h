#pragma once

#include "base/os/fd.h"
#include "engine/context.h"
#include "store/result.h"
#include "store/task_record.h"

namespace stockade::engine {

// Held by a watcher: the client that stays behind a detached task, to apply its changes or write
// its result. While this object lives, `wait` and `attach` do not return.
class WatcherLock {
 public:
  explicit WatcherLock(const store::TaskRecord& record);

  // Makes `wait` and `attach` exit with `code`, for the run that ended as `ended`.
  void fail(const store::Result& ended, int code) const;

 private:
  store::TaskRecord record_;
  Fd file_;
};

// Waits for the watchers of a task that has ended. Returns the code that a foreground `run` of the
// task would have exited with.
int await_watchers(const Context& context, const store::TaskRecord& record,
                   const store::Result& ended);

}  // namespace stockade::engine
