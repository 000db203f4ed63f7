#pragma once

#include <functional>

#include "base/os/channel.h"
#include "base/os/event_loop.h"
#include "base/os/process.h"
#include "base/value.h"

namespace stockade::supervisor {

// Runs a function in a child process while the event loop goes on. Use it for work whose length a
// task controls, such as a walk of its files: in_child() would hold up time limits, cancellation
// and held system calls. Dropping the object kills the child, and `on_done` is then never called.
class BackgroundJob {
 public:
  // `on_done` gets what `job` returned, and may drop this object. What `job` throws comes out of
  // EventLoop::run(). The child has only the descriptors in `kept`, so that it holds no stream
  // open.
  BackgroundJob(EventLoop& loop, const std::vector<int>& kept, const std::function<Value()>& job,
                std::function<void(const Value&)> on_done);

  pid_t pid() const { return child_.pid(); }

 private:
  BackgroundJob(EventLoop& loop, const std::vector<int>& kept, const std::function<Value()>& job,
                std::pair<Fd, Fd> sockets);
  void receive();

  Channel channel_;
  Process child_;
  Watch watch_;
  std::function<void(const Value&)> on_done_;
};

// Calls `start`, and runs the loop until the callback that `start` was given has been called. Use
// it only where the loop is not running already.
void run_until_done(EventLoop& loop, const std::function<void(EventLoop::Callback done)>& start);

}  // namespace stockade::supervisor
