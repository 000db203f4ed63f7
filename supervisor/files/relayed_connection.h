#pragma once

#include <poll.h>

#include <array>
#include <span>
#include <string>
#include <vector>

#include "base/os/fd.h"

namespace stockade::supervisor {

// Two connected, non-blocking Unix sockets of one type, between which bytes, message boundaries,
// descriptors and half-closes pass unread. It holds one read's worth in each direction, so a slow
// reader slows the writer.
class RelayedConnection {
 public:
  RelayedConnection(Fd task, Fd server, bool keeps_boundaries)
      : sockets_{std::move(task), std::move(server)}, keeps_boundaries_(keeps_boundaries) {}

  // What to poll for: an entry for each socket.
  std::array<pollfd, 2> wanted() const;
  // Moves what it can without waiting. `polled` is wanted(), as poll left it.
  void advance(std::span<const pollfd> polled);
  bool is_over() const { return flows_[0].is_over && flows_[1].is_over; }

 private:
  // What was read from the socket of the same index, for the other.
  struct Flow {
    bool is_pending = false;
    bool is_over = false;
    std::string bytes;
    std::vector<Fd> descriptors;
  };

  void receive(size_t from, bool has_hung_up);
  void send(size_t from);
  void end_flow(size_t from);

  std::array<Fd, 2> sockets_;
  std::array<Flow, 2> flows_;
  bool keeps_boundaries_;
};

}  // namespace stockade::supervisor
