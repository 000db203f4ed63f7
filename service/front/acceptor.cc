#include "service/front/acceptor.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <algorithm>
#include <thread>
#include <utility>

namespace stockade::service {
namespace {

constexpr size_t kMostGuests = 512;

}  // namespace

void Acceptor::run() {
  std::vector<pollfd> ready(listeners_.size());
  std::ranges::transform(listeners_, ready.begin(),
                         [](const Fd& listener) { return pollfd{listener.get(), POLLIN, 0}; });
  for (;;) {
    poll(ready.data(), ready.size(), -1);
    for (const pollfd& door : ready) {
      Fd socket(door.revents ? accept4(door.fd, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK)
                             : -1);
      if (door.revents && !socket && errno == EMFILE) poll(nullptr, 0, 10);
      if (socket) admit(std::move(socket), &door == ready.data());
    }
  }
}

void Acceptor::admit(Fd socket, bool is_unix) {
  const int on = 1;
  if (!is_unix) setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  const std::scoped_lock lock(turn_);
  if (guests_.size() >= kMostGuests) {
    const auto idlest = std::ranges::find_if(
        guests_, [](const Guest& guest) { return guest.caller.empty() && !guest.is_leaving; });
    if (idlest == guests_.end()) return;
    idlest->is_leaving = shutdown(idlest->socket.get(), SHUT_RDWR) == 0;
  }
  const auto guest = guests_.insert(guests_.end(), {std::move(socket)});
  try {
    std::thread([this, guest, is_unix] { serve(guest, is_unix); }).detach();
  } catch (const std::system_error&) {
    guests_.erase(guest);
  }
}

void Acceptor::serve(Place guest, bool is_unix) {
  try {
    Connection connection(guest->socket.get(), is_unix ? nullptr : tls_);
    while (site_.answer_next(connection, is_unix,
                             [&](const std::string& caller) { set_caller(guest, caller); }))
      set_caller(guest, {});
  } catch (const std::exception&) {
    shutdown(guest->socket.get(), SHUT_RDWR);  // Whatever went wrong ends this connection alone.
  }
  const std::scoped_lock lock(turn_);
  guests_.erase(guest);
}

// The launcher's count misses a caller that is slow to send its body, or to read its answer.
void Acceptor::set_caller(Place guest, const std::string& caller) {
  const std::scoped_lock lock(turn_);
  if (!caller.empty() && std::cmp_greater_equal(std::ranges::count(guests_, caller, &Guest::caller),
                                                protocol::kMostCallsOfOne))
    throw protocol::Rejection(
        429, format("the caller has {} calls under way", protocol::kMostCallsOfOne),
        "let some end");
  guest->caller = caller;
  guests_.splice(guests_.end(), guests_, guest);
}

}  // namespace stockade::service
