#include "supervisor/files/relayed_connection.h"

#include <sys/socket.h>

#include <cerrno>
#include <cstring>

namespace stockade::supervisor {
namespace {

constexpr size_t kMostPassedDescriptors = 253;  // The kernel's limit for one message.
constexpr size_t kLargestStreamRead = 64 << 10;
constexpr size_t kLargestRelayedMessage = 256 << 10;  // Above what a default socket can send.

struct alignas(cmsghdr) PassedRights {
  std::array<char, CMSG_SPACE(kMostPassedDescriptors * sizeof(int))> bytes{};
};

std::vector<Fd> descriptors_in(const msghdr& message) {
  std::vector<Fd> descriptors;
  const cmsghdr* rights = CMSG_FIRSTHDR(&message);
  if (!rights || rights->cmsg_type != SCM_RIGHTS) return descriptors;
  std::vector<int> numbers((rights->cmsg_len - CMSG_LEN(0)) / sizeof(int));
  std::memcpy(numbers.data(), CMSG_DATA(rights), numbers.size() * sizeof(int));
  descriptors.reserve(numbers.size());
  for (const int number : numbers) descriptors.emplace_back(number);
  return descriptors;
}

}  // namespace

std::array<pollfd, 2> RelayedConnection::wanted() const {
  std::array<pollfd, 2> entries{};
  for (size_t side = 0; side < 2; ++side) {
    const Flow& from = flows_[side];
    const Flow& to = flows_[1 - side];
    pollfd& entry = entries[side];
    if (!from.is_over && !from.is_pending) entry.events |= POLLIN | POLLRDHUP;
    if (to.is_pending) entry.events |= POLLOUT;
    // A hang-up is reported whatever is asked for, and would be reported without end.
    entry.fd = entry.events == 0 && to.is_over ? -1 : sockets_[side].get();
  }
  return entries;
}

void RelayedConnection::advance(std::span<const pollfd> polled) {
  if (polled[0].revents == 0 && polled[1].revents == 0) return;
  for (size_t side = 0; side < 2; ++side) {
    const int events = polled[side].revents;
    if (events & POLLHUP) end_flow(1 - side);
    Flow& flow = flows_[side];
    if (events != 0 && !flow.is_over && !flow.is_pending) receive(side, events & POLLRDHUP);
    if (flow.is_pending) send(side);
  }
}

void RelayedConnection::receive(size_t from, bool has_hung_up) {
  static std::array<char, kLargestRelayedMessage> buffer;
  PassedRights rights;
  iovec room{buffer.data(), keeps_boundaries_ ? buffer.size() : kLargestStreamRead};
  msghdr message{
      .msg_iov = &room, .msg_iovlen = 1, .msg_control = &rights, .msg_controllen = sizeof rights};
  const ssize_t size = recvmsg(sockets_[from].get(), &message, MSG_CMSG_CLOEXEC);
  // ECONNRESET is told once, when the peer left bytes unread. Its last messages may follow.
  if (size < 0 && (errno == EAGAIN || errno == EINTR || errno == ECONNRESET)) return;
  if (size < 0) return end_flow(from);
  Flow& flow = flows_[from];
  flow.descriptors = descriptors_in(message);
  if (message.msg_flags & (MSG_TRUNC | MSG_CTRUNC)) {  // Neither side may go on with a part lost.
    end_flow(0);
    end_flow(1);
    return;
  }
  const bool is_empty_message = keeps_boundaries_ && (!has_hung_up || !flow.descriptors.empty());
  if (size == 0 && !is_empty_message) return end_flow(from);
  flow.bytes.assign(buffer.data(), size);
  flow.is_pending = true;
}

void RelayedConnection::send(size_t from) {
  Flow& flow = flows_[from];
  PassedRights rights;
  iovec rest{flow.bytes.data(), flow.bytes.size()};
  msghdr message{.msg_iov = &rest, .msg_iovlen = 1};
  if (!flow.descriptors.empty()) {
    const std::vector<int> numbers = borrow(flow.descriptors);
    const size_t size = numbers.size() * sizeof(int);
    message.msg_control = &rights;
    message.msg_controllen = CMSG_SPACE(size);
    cmsghdr* header = CMSG_FIRSTHDR(&message);
    *header = {.cmsg_len = CMSG_LEN(size), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    std::memcpy(CMSG_DATA(header), numbers.data(), size);
  }
  const ssize_t sent = sendmsg(sockets_[1 - from].get(), &message, MSG_NOSIGNAL);
  if (sent < 0 && (errno == EAGAIN || errno == EINTR)) return;
  if (sent < 0) return end_flow(from);
  flow.descriptors.clear();
  flow.bytes.erase(0, sent);
  flow.is_pending = !flow.bytes.empty();
}

// The reader sees the end of its input, and the writer's next write fails.
void RelayedConnection::end_flow(size_t from) {
  if (flows_[from].is_over) return;
  flows_[from] = {.is_over = true};
  shutdown(sockets_[from].get(), SHUT_RD);
  shutdown(sockets_[1 - from].get(), SHUT_WR);
}

}  // namespace stockade::supervisor
