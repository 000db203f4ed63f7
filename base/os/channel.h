#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/os/fd.h"
#include "base/value.h"

namespace stockade {

struct Message {
  std::string type;
  Value body;
  std::vector<Fd> fds;

  // Throws if the sender attached too few.
  Fd take_fd(size_t index);
};

// Carries messages between Stockade's processes over a Unix stream socket. Each is a header
// (version, size), then JSON, with any descriptors attached to the header.
class Channel {
 public:
  static constexpr uint32_t kVersion = 1;
  static constexpr uint32_t kMaxSize = 16 << 20;  // Holds the longest command line, escaped.
  static constexpr size_t kMaxFds = 224;

  explicit Channel(Fd socket) : socket_(std::move(socket)) {}

  int fd() const { return socket_.get(); }
  bool at_end() const { return at_end_; }

  // False if the peer has gone. On a non-blocking socket, a peer with no room is an error.
  bool send(std::string_view type, Object body = {}, const std::vector<int>& fds = {});
  bool send_failure(const Error& error);
  // For a last message of any size: what fits now, and then the rest, however long that takes.
  void begin_last(std::string_view type, Object body);
  void finish_last();

  // Empty at the end, and on a non-blocking socket also until a whole message has come.
  std::optional<Message> receive();
  // Waits for a message of one type. Throws what the peer reports as a failure.
  Message expect(std::string_view type);

 private:
  bool fill_to(size_t size);

  Fd socket_;
  std::string unsent_;
  std::string partial_;
  std::vector<Fd> partial_fds_;
  bool at_end_ = false;
};

// What send_failure() sends, and the Error that it carries.
inline constexpr std::string_view kFailedMessage = "failed";
Error failure_in(const Message& message);

// Where a program of Stockade's finds its channel to the one that started it.
inline constexpr int kChannelFd = 3;

}  // namespace stockade
