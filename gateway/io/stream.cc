#include "gateway/io/stream.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <chrono>
#include <utility>

#include "base/error.h"

namespace stockade::gateway {
namespace {

// Makes a close send a reset, so that no peer takes a part for the whole, even if the gateway is
// killed.
void reset_on_close(int socket, bool reset) {
  const linger at_once{reset ? 1 : 0, 0};
  check(setsockopt(socket, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once),
        "set a socket's option");
}

}  // namespace

std::optional<std::string> Stream::try_read() {
  static std::array<char, 65536> shared;  // So that a waiting connection holds no buffer.
  const std::optional<size_t> size = read_into(shared);
  if (!size) return std::nullopt;
  if (traffic_) traffic_->count(0, *size);
  return std::string(shared.data(), *size);
}

std::string Stream::read() {
  for (Fiber::yield_if_overdue();; Fiber::suspend()) {
    if (std::optional<std::string> bytes = try_read()) return std::move(*bytes);
  }
}

size_t Stream::try_write(std::string_view bytes) {
  const size_t size =
      write_some(traffic_ ? bytes.substr(0, traffic_->room_for(bytes.size())) : bytes);
  if (traffic_) traffic_->count(size, 0);
  return size;
}

void Stream::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const size_t size = try_write(bytes);
    bytes.remove_prefix(size);
    if (size == 0) Fiber::suspend();
  }
}

void Readiness::wake_when_readable() {
  arm(readable_, &Watch::when_readable);
}

void Readiness::wake_when_writable() {
  arm(writable_, &Watch::when_writable);
}

void Readiness::arm(Side& side, void (Watch::*when)(EventLoop::Callback)) {
  side.signal.subscribe();
  if (std::exchange(side.is_armed, true)) return;
  if (!watch_) watch_.emplace(Fiber::loop(), fd_);
  (*watch_.*when)([&side] {
    side.is_armed = false;
    side.signal.notify();
  });
}

Socket::Socket(Fd fd) : fd_(std::move(fd)), readiness_(fd_.get()) {
  const int on = 1;
  check(setsockopt(fd_.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on), "set a socket's option");
  reset_on_close(fd_.get(), true);
}

void Socket::connect(const SocketAddress& place, std::chrono::seconds timeout) {
  int error = connect_to(fd(), place);
  std::optional<Deadline> deadline;  // Made late, since a loopback connection needs none.
  for (pollfd ready{fd(), POLLOUT, 0}; error == EINPROGRESS;) {
    if (poll(&ready, 1, 0) > 0) {
      socklen_t size = sizeof error;
      error = 0;
      if (ready.revents & POLLERR)
        check(getsockopt(fd(), SOL_SOCKET, SO_ERROR, &error, &size), "connect");
    } else {
      if (!deadline) deadline.emplace(timeout, "connect");
      readiness_.wake_when_writable();
      Fiber::suspend();
    }
  }
  if (error != 0) throw Error::from_errno(error, "connect");
}

std::string Socket::peek() {
  std::array<char, 4> first;
  for (;; Fiber::suspend()) {
    const ssize_t size = recv(fd(), first.data(), first.size(), MSG_PEEK);
    if (size >= 0 || errno != EAGAIN)
      return {first.data(), static_cast<size_t>(check(size, "read"))};
    readiness_.wake_when_readable();
  }
}

void Socket::finish() {
  reset_on_close(fd(), false);
  shutdown(fd(), SHUT_WR);
}

std::optional<size_t> Socket::read_into(std::span<char> room) {
  const ssize_t size = recv(fd(), room.data(), room.size(), 0);
  if (size >= 0 || errno != EAGAIN) return check(size, "read");
  readiness_.wake_when_readable();
  return std::nullopt;
}

size_t Socket::write_some(std::string_view bytes) {
  const ssize_t size = send(fd(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  if (size >= 0 || errno != EAGAIN) return check(size, "write");
  readiness_.wake_when_writable();
  return 0;
}

}  // namespace stockade::gateway
