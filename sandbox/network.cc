#include "sandbox/network.h"

#include <net/if.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "common/error.h"

namespace stockade {
namespace {

template <typename Address>
Fd listen_at(int family, const Address& address, uint16_t port) {
  Fd listener(
      check(socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "make a socket"));
  check(bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address),
        "bind port {}", port);
  check(listen(listener.get(), SOMAXCONN), "listen on port {}", port);
  return listener;
}

}  // namespace

void enter_empty_network() {
  check(unshare(CLONE_NEWNET), "make a network namespace");
  const Fd control(check(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), "make a socket"));
  ifreq loopback{.ifr_ifrn = {"lo"}};
  loopback.ifr_flags = IFF_UP;
  check(ioctl(control.get(), SIOCSIFFLAGS, &loopback), "bring up the loopback device");
}

std::vector<Fd> listen_on_loopback(const std::vector<uint16_t>& ports) {
  std::vector<Fd> listeners;
  for (const uint16_t port : ports) {
    const sockaddr_in four{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    listeners.push_back(listen_at(AF_INET, four, port));
    try {
      const sockaddr_in6 six{AF_INET6, htons(port), 0, IN6ADDR_LOOPBACK_INIT};
      listeners.push_back(listen_at(AF_INET6, six, port));
    } catch (const Error& error) {
      if (error.code() != EAFNOSUPPORT && error.code() != EADDRNOTAVAIL) throw;
    }
  }
  return listeners;
}

}  // namespace stockade
