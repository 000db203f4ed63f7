#pragma once

#include <memory>
#include <mutex>

#include "base/os/channel.h"
#include "protocol/harness.h"

namespace stockade::runtime {

// The loop's line to its supervisor, which keeps its records. Outside a harness there is none, and
// every call comes back empty.
class Link {
 public:
  Link() = default;
  static std::unique_ptr<Link> inherited();

  bool is_there() const { return channel_ != nullptr; }
  int fd() const {
    return channel_ ? channel_->fd() : -1;
  }  // Readable when a parked loop has a message.
  Message call(std::string_view type, Object body = {});

 private:
  std::mutex turn_;
  std::unique_ptr<Channel> channel_;
};

// Keeps the task's other processes, which have the same user, out of this one's memory and
// descriptors.
void shut_out_tools();

}  // namespace stockade::runtime
