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

  // Makes `wait` and `attach` give `ended` and exit with `code`, for the run that ended then.
  void fail(const store::Result& ended, int code) const;

 private:
  store::TaskRecord record_;
  Fd file_;
};

// How a task ended.
struct WaitResult {
  store::Result task;     // With the verdict on the merged tree, if an --apply failed there.
  int run_exit_code = 0;  // What a foreground `run` of the task would have exited with.
};

// Waits for the watchers of a task that has ended.
WaitResult await_watchers(const Context& context, const store::TaskRecord& record,
                          const store::Result& ended);

}  // namespace stockade::engine
