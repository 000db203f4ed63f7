#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "common/channel.h"
#include "common/process.h"
#include "supervisor/event_loop.h"

namespace stockade {

// The supervisor's hold on the gateway process. It is started when the task first connects, and
// killed with this object. The supervisor itself never accepts a connection.
class Gateway {
 public:
  // `host_id` is the user and group that it runs as; without one, it keeps the caller's.
  Gateway(EventLoop& loop, Fd program, std::vector<Fd> listeners, std::optional<uint32_t> host_id,
          std::function<void(const Error&)> on_failure);

  // For when the task's processes have gone: waits a while for what they sent to be passed on.
  // False if some was not.
  bool drain();

 private:
  void start();
  void report_death();

  EventLoop& loop_;
  Fd program_;
  std::vector<Fd> listeners_;
  std::vector<Watch> watches_;
  std::optional<uint32_t> host_id_;
  std::function<void(const Error&)> on_failure_;
  std::unique_ptr<Process> process_;
  std::unique_ptr<Channel> channel_;
  std::unique_ptr<Watch> channel_watch_;
};

// Opens the gateway's program, or says why it cannot be. It is opened ahead, so that a task is
// refused rather than failing later.
Fd open_gateway_program();

}  // namespace stockade
