#include "tests/support/servers.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/error.h"

namespace stockade::test {
namespace {

template <typename Address>
Fd listen_on(int family, Address& address) {
  Fd fd(check(socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0), "make a socket"));
  socklen_t size = sizeof address;
  check(bind(fd.get(), reinterpret_cast<sockaddr*>(&address), size), "bind");
  check(listen(fd.get(), SOMAXCONN), "listen");
  check(getsockname(fd.get(), reinterpret_cast<sockaddr*>(&address), &size), "name a socket");
  return fd;
}

}  // namespace

Server::Handler Server::saying(const std::string& text) {
  return [text](int connection) { write_all(connection, text); };
}

Server::Server(Handler handler, const std::string& address) {
  if (address.starts_with('/')) {
    sockaddr_un path{AF_UNIX};
    address.copy(path.sun_path, sizeof path.sun_path - 1);
    listener_ = listen_on(AF_UNIX, path);
  } else if (address == "::1") {
    sockaddr_in6 six{AF_INET6, 0, 0, IN6ADDR_LOOPBACK_INIT};
    listener_ = listen_on(AF_INET6, six);
    port_ = ntohs(six.sin6_port);
  } else {
    sockaddr_in four{AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    listener_ = listen_on(AF_INET, four);
    port_ = ntohs(four.sin_port);
  }
  thread_ = std::thread([this, handler = std::move(handler)] {
    while (const Fd connection{accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)}) {
      ++connections_;
      try {
        handler(connection.get());
      } catch (const Error&) {
        continue;  // The client went away, as killed ones do.
      }
    }
  });
}

Server::~Server() {
  shutdown(listener_.get(), SHUT_RDWR);
  thread_.join();
}

}  // namespace stockade::test
