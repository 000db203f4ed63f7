#include "supervisor/files/relay.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <list>

#include "base/os/self_filter.h"
#include "base/os/sibling_program.h"
#include "base/path.h"
#include "protocol/socket_relay.h"
#include "supervisor/files/relayed_connection.h"

namespace stockade::supervisor {
namespace {

constexpr size_t kMostRelayedConnections = 512;  // More wait in the listener's backlog.
constexpr int kRelayRetryMs = 10;
constexpr int kRelayDrainMs = 1000;
constexpr int kRelaySocketFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;

// `call` is bind or connect. Returns an errno, or 0.
int call_with_path(int (*call)(int, const sockaddr*, socklen_t), int socket,
                   const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  return call(socket, reinterpret_cast<const sockaddr*>(&address), sizeof address) < 0 ? errno : 0;
}

class RelayLoop {
 public:
  RelayLoop(int supervisor, Fd listener, Fd server, int type)
      : supervisor_(supervisor),
        listener_(std::move(listener)),
        server_(std::move(server)),
        type_(type) {}

  // Returns once the supervisor has hung up and every connection is over.
  void run() {
    for (;;) {
      const bool must_retry = !take_connections();
      if (supervisor_ < 0 && connections_.empty() && !must_retry) return;
      const bool has_room = !must_retry && connections_.size() < kMostRelayedConnections;
      std::vector<pollfd> entries = {{supervisor_, POLLIN, 0},
                                     {has_room ? listener_.get() : -1, POLLIN, 0}};
      for (const RelayedConnection& connection : connections_)
        std::ranges::copy(connection.wanted(), std::back_inserter(entries));
      const int timeout = must_retry ? kRelayRetryMs : -1;
      check(retry([&] { return poll(entries.data(), entries.size(), timeout); }), "poll");
      if (entries[0].revents != 0) supervisor_ = -1;
      if (entries[0].revents != 0 || entries[1].revents != 0) may_have_callers_ = true;
      std::span<const pollfd> rest = std::span(entries).subspan(2);
      for (RelayedConnection& connection : connections_) {
        connection.advance(rest.first(2));
        rest = rest.subspan(2);
      }
      connections_.remove_if([](const RelayedConnection& one) { return one.is_over(); });
    }
  }

 private:
  // False if the server's backlog is full, or descriptors have run out. No event tells when either
  // is over.
  bool take_connections() {
    while (may_have_callers_ && connections_.size() < kMostRelayedConnections) {
      if (!accepted_) accepted_ = Fd(accept4(listener_.get(), nullptr, nullptr, kRelaySocketFlags));
      if (!accepted_) {
        may_have_callers_ = errno != EAGAIN;
        return !may_have_callers_;
      }
      Fd dialled(socket(AF_UNIX, type_ | kRelaySocketFlags, 0));
      if (!dialled) return false;
      const int error = call_with_path(connect, dialled.get(), proc_path(server_.get()));
      if (error == EAGAIN) return false;
      if (error == 0)
        connections_.emplace_back(std::move(accepted_), std::move(dialled), type_ != SOCK_STREAM);
      accepted_ = Fd();
    }
    return true;
  }

  int supervisor_;
  Fd listener_;
  Fd server_;
  int type_;
  bool may_have_callers_ = false;
  Fd accepted_;  // It waits for room in the server's backlog.
  std::list<RelayedConnection> connections_;
};

void confine_relay(const Caller& caller, int supervisor) {
  check(prctl(PR_SET_NAME, "stockade-relay"), "name the relay");
  // Stockade's service refuses callers in another network namespace. With the caller's ids and the
  // host's namespace, the task would pass for the caller there.
  check(unshare(CLONE_NEWNET), "give the relay a network namespace");
  rlimit files{};
  check(getrlimit(RLIMIT_NOFILE, &files), "read the limit on descriptors");
  files.rlim_cur = files.rlim_max;
  check(setrlimit(RLIMIT_NOFILE, &files), "raise the limit on descriptors");
  become(caller, caller.uid);
  die_with_parent(supervisor);
  check(prctl(PR_SET_DUMPABLE, 0), "become undumpable");
  give_up_privilege(std::nullopt);
  restrict_own_syscalls(
      "poll ppoll restart_syscall accept4 connect recvmsg sendmsg shutdown close "
      "brk mmap mremap munmap madvise futex exit_group",
      {{.name = "socket", .tests = {{0, ~uint32_t{0}, AF_UNIX}}}});
}

int run_relay(Fd socket, int type, const Caller& caller) {
  Channel supervisor(std::move(socket));
  try {
    close_all_but({supervisor.fd()});
    confine_relay(caller, supervisor.fd());
    const auto sockets = protocol::expect<protocol::socket_relay::Sockets>(supervisor);
    RelayLoop loop(supervisor.fd(), sockets.listener.take(), sockets.server.take(), type);
    protocol::send(supervisor, protocol::socket_relay::Ready{});
    loop.run();
    return 0;
  } catch (const Error& error) {
    supervisor.send_failure(error);
    return 1;
  }
}

Process start_relay(Fd socket, int type, const Caller& caller) {
  return Process::start([&] { return run_relay(std::move(socket), type, caller); });
}

}  // namespace

std::optional<int> connection_type_of(int socket) {
  for (const int type : {SOCK_DGRAM, SOCK_SEQPACKET}) {
    // The kernel compares the types before it notices that this end is connected already.
    std::array<int, 2> ends{};
    check(socketpair(AF_UNIX, type | kRelaySocketFlags, 0, ends.data()), "make a socket pair");
    const std::array<Fd, 2> pair = {Fd(ends[0]), Fd(ends[1])};
    const int error = call_with_path(connect, pair[0].get(), proc_path(socket));
    if (error == EPROTOTYPE) continue;
    if (error == ECONNREFUSED) break;  // No server is there, so nothing will be relayed.
    if (type == SOCK_DGRAM) return std::nullopt;
    return type;
  }
  return SOCK_STREAM;
}

Fd listen_in(int directory, const std::string& name, int type) {
  Fd listener(check(socket(AF_UNIX, type | kRelaySocketFlags, 0), "make a socket"));
  if (const int error = call_with_path(bind, listener.get(), join_path(proc_path(directory), name)))
    throw Error::from_errno(error, "bind the relay's socket");
  check(listen(listener.get(), SOMAXCONN), "listen on the relay's socket");
  return listener;
}

SocketRelay::SocketRelay(std::pair<Fd, Fd> ends, int type, const Caller& caller)
    : channel_(std::move(ends.first)),
      process_(start_relay(std::move(ends.second), type, caller)) {}

SocketRelay::SocketRelay(int listener, int server, int type, const Caller& caller)
    : SocketRelay(make_socket_pair(), type, caller) {
  protocol::send(channel_, protocol::socket_relay::Sockets{listener, server});
  protocol::expect<protocol::socket_relay::Ready>(channel_);
}

SocketRelay::~SocketRelay() {
  shutdown(channel_.fd(), SHUT_WR);
  pollfd ended{process_.fd(), POLLIN, 0};
  retry([&] { return poll(&ended, 1, kRelayDrainMs); });
}

}  // namespace stockade::supervisor
