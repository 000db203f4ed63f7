#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/os/sockets.h"
#include "gateway/io/fiber.h"

namespace stockade::gateway {

// Counts what passes between the gateway and the outside.
class Traffic {
 public:
  virtual ~Traffic() = default;
  // How many of `wanted` bytes may be sent. Throws rather than say none.
  virtual size_t room_for(size_t wanted) = 0;
  virtual void count(size_t sent, size_t received) = 0;
};

// Bytes both ways. A try_ that cannot go on arranges for the running fiber to be woken when it can.
class Stream {
 public:
  Stream() = default;
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  virtual ~Stream() = default;

  // An empty string is the end. A broken stream throws.
  std::optional<std::string> try_read();
  std::string read();
  size_t try_write(std::string_view bytes);
  void write(std::string_view bytes);
  // Says that what was written is whole. Without this, the peer sees the stream break.
  virtual void finish() = 0;

  void count_in(Traffic* traffic) { traffic_ = traffic; }
  Traffic* traffic() const { return traffic_; }

 private:
  virtual std::optional<size_t> read_into(std::span<char> room) = 0;
  virtual size_t write_some(std::string_view bytes) = 0;

  Traffic* traffic_ = nullptr;
};

// Waits on a descriptor that another object owns.
class Readiness {
 public:
  explicit Readiness(int fd) : fd_(fd) {}

  void wake_when_readable();
  void wake_when_writable();
  bool is_known_empty() const { return readable_.is_armed; }  // As of the loop's last look.

 private:
  struct Side {
    Signal signal;
    bool is_armed = false;
  };
  void arm(Side& side, void (Watch::*when)(EventLoop::Callback));

  int fd_;
  Side readable_;
  Side writable_;
  std::optional<Watch> watch_;
};

// A TCP connection.
class Socket : public Stream {
 public:
  explicit Socket(Fd fd);

  int fd() const { return fd_.get(); }
  Readiness& readiness() { return readiness_; }
  void connect(const SocketAddress& place, std::chrono::seconds patience);
  // Waits for the first bytes, and leaves them to be read. Empty at the end.
  std::string peek();
  void finish() override;

 private:
  std::optional<size_t> read_into(std::span<char> room) override;
  size_t write_some(std::string_view bytes) override;

  Fd fd_;
  Readiness readiness_;
};

}  // namespace stockade::gateway
