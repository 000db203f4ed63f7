#pragma once

#include <chrono>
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
class TrafficCounter {
 public:
  virtual ~TrafficCounter() = default;
  // Returns how many of `wanted` bytes may be sent. Throws instead of returning 0.
  virtual size_t room_for(size_t wanted) = 0;
  virtual void count(size_t sent, size_t received) = 0;
};

// A two-way stream of bytes, for use in a fiber. Every method throws if the stream has broken.
//
// read() and write() suspend the fiber. A try_ method that can do nothing returns at once, with
// nothing or 0, and has the running fiber woken when it is worth trying again.
class Stream {
 public:
  Stream() = default;
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  virtual ~Stream() = default;

  // Both return "" once the peer has finished.
  std::optional<std::string> try_read();
  std::string read();
  size_t try_write(std::string_view bytes);
  void write(std::string_view bytes);
  // Tells the peer that what was written is complete. Without this, the peer sees a reset.
  virtual void finish() = 0;

  void count_in(TrafficCounter* traffic) { traffic_ = traffic; }
  TrafficCounter* traffic() const { return traffic_; }

 private:
  virtual std::optional<size_t> read_into(std::span<char> room) = 0;
  virtual size_t write_some(std::string_view bytes) = 0;

  TrafficCounter* traffic_ = nullptr;
};

// Wakes the running fiber when a descriptor is ready. Another object owns the descriptor.
class Readiness {
 public:
  explicit Readiness(int fd) : fd_(fd) {}

  void wake_when_readable();
  void wake_when_writable();
  bool is_known_empty() const { return readable_.is_armed; }  // As of the loop's last look.

 private:
  struct Side {
    WaitQueue signal;
    bool is_armed = false;
  };
  void arm(Side& side, void (Watch::*when)(EventLoop::Callback));

  int fd_;
  Side readable_;
  Side writable_;
  std::optional<Watch> watch_;
};

// A TCP connection. Destroying it resets the connection, unless finish() was called.
class Socket : public Stream {
 public:
  explicit Socket(Fd fd);

  int fd() const { return fd_.get(); }
  Readiness& readiness() { return readiness_; }
  void connect(const SocketAddress& place, std::chrono::seconds timeout);
  // Waits for up to four bytes, and leaves them to be read. Returns "" if the peer has finished.
  std::string peek();
  void finish() override;

 private:
  std::optional<size_t> read_into(std::span<char> room) override;
  size_t write_some(std::string_view bytes) override;

  Fd fd_;
  Readiness readiness_;
};

}  // namespace stockade::gateway
