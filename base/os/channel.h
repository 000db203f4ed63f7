#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/os/fd.h"
#include "base/value.h"

namespace stockade {

// A message as it was received. protocol/message.h converts it to a struct.
struct Message {
  std::string type;
  Value body;
  std::vector<Fd> fds;

  // Moves a descriptor out of the message. Throws if the sender attached too few.
  Fd take_fd(size_t index);
};

// Carries messages between Stockade's processes over a Unix stream socket. A message is a header
// (version, size) and then JSON. Any descriptors are attached to the header.
class Channel {
 public:
  static constexpr uint32_t kVersion = 1;
  static constexpr uint32_t kMaxSize = 16 << 20;  // Holds the longest command line, escaped.
  static constexpr size_t kMaxFds = 224;

  explicit Channel(Fd socket) : socket_(std::move(socket)) {}

  int fd() const { return socket_.get(); }
  bool at_end() const { return at_end_; }  // Whether the peer has closed its end.

  // Both return false if the peer has gone. On a non-blocking socket, both throw if the peer has
  // left no room.
  bool send(std::string_view type, Object body = {}, const std::vector<int>& fds = {});
  bool send_failure(const Error& error);
  // Send a final message of any size in two steps. begin_last() sends what fits without waiting.
  // finish_last() sends the rest, however long that takes.
  void begin_last(std::string_view type, Object body);
  void finish_last();

  // Returns nothing once the peer has gone. On a non-blocking socket, it also returns nothing until
  // a whole message has arrived; at_end() tells the two cases apart.
  std::optional<Message> receive();
  // Waits for a message of the given type. Throws the peer's error if the peer sends a failure, and
  // throws too if another message or none comes.
  Message expect(std::string_view type);

 private:
  bool fill_to(size_t size);

  Fd socket_;
  std::string unsent_;
  std::string partial_;
  std::vector<Fd> partial_fds_;
  bool at_end_ = false;
};

// The type of the message that send_failure() sends. failure_in() returns the Error in such a
// message, with its kind.
inline constexpr std::string_view kFailedMessage = "failed";
Error failure_in(const Message& message);

// The descriptor at which a program of Stockade's finds the channel to its parent.
inline constexpr int kChannelFd = 3;

}  // namespace stockade
