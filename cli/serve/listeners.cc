#include "cli/serve/listeners.h"

#include <ifaddrs.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/error.h"
#include "base/os/sockets.h"
#include "base/path.h"
#include "base/text.h"
#include "base/url.h"

namespace stockade::cli {
namespace {

template <typename Listen>
Fd once_free(Listen listen) {
  constexpr int kMostTries = 200;
  for (int tries = 1;; usleep(10'000)) {
    try {
      return listen();
    } catch (const Error& error) {
      if (error.code() != EADDRINUSE || ++tries == kMostTries) throw;
    }
  }
}

Fd listen_on_path(const std::string& path) {
  const Fd directory = open_at(AT_FDCWD, parent_path(path), O_PATH | O_DIRECTORY);
  sockaddr_un address{AF_UNIX};
  const std::string name = path.size() < sizeof address.sun_path
                               ? path
                               : join_path(proc_path(directory.get()), base_name(path));
  if (name.copy(address.sun_path, sizeof address.sun_path - 1) < name.size())
    throw Error(format("the name of {} is too long", path), "shorten it");
  Fd socket(
      check(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "make a socket"));
  const auto* place = reinterpret_cast<const sockaddr*>(&address);
  // A socket that nobody listens on was left by a service that died.
  if (const auto old = status_at(AT_FDCWD, path);
      old && S_ISSOCK(old->st_mode) && connect(socket.get(), place, sizeof address) < 0 &&
      errno == ECONNREFUSED)
    unlink(path.c_str());
  const mode_t usual = umask(0111);
  const int bound = bind(socket.get(), place, sizeof address);
  umask(usual);
  if (bound < 0)
    throw Error::from_errno(errno, "listen at " + path).with_cure("give another --socket");
  check(listen(socket.get(), SOMAXCONN), "listen at {}", path);
  return socket;
}

SocketAddress parse_listener(const std::string& text) {
  const size_t colon = text.rfind(':');
  std::string host = text.substr(0, colon);
  std::erase_if(host, [](char c) { return c == '[' || c == ']'; });
  const std::optional<Address> address =
      host == policies::kLocalhost ? kLoopback4 : Address::parse(host);
  const std::optional<uint16_t> port = parse_number<uint16_t>(text.substr(colon + 1));
  if (colon == std::string::npos || !address || !port)
    throw Error(format("--listen: {} is not ADDRESS:PORT", text), "write it as 127.0.0.1:8080");
  return {*address, *port};
}

bool is_every_address(const Address& address) {
  return address == Address() || address == Address::v4(0);
}

// Returns the addresses at which a listener can be reached: for 0.0.0.0 or ::, all of the host's.
std::vector<Address> addresses_of(const Address& listened) {
  std::vector<Address> addresses = {listened};
  ifaddrs* first = nullptr;
  if (!is_every_address(listened)) return addresses;
  check(getifaddrs(&first), "list this host's addresses");
  for (const ifaddrs* one = first; one; one = one->ifa_next) {
    if (!one->ifa_addr ||
        (one->ifa_addr->sa_family != AF_INET && one->ifa_addr->sa_family != AF_INET6))
      continue;
    const size_t size =
        one->ifa_addr->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
    addresses.push_back(
        SocketAddress::from_kernel({reinterpret_cast<const char*>(one->ifa_addr), size})
            .value()
            .address);
  }
  freeifaddrs(first);
  return addresses;
}

}  // namespace

Fd listen_on_unix_socket(const std::string& path) {
  return once_free([&] { return listen_on_path(path); });
}

TcpListener listen_on_tcp(const std::string& text, const policies::Config& config) {
  const policies::ServiceSettings& service = config.service;
  SocketAddress place = parse_listener(text);
  const bool is_local = is_loopback(place.address) && !is_every_address(place.address);
  if (service.certificate.empty() != service.private_key.empty() ||
      (!is_local && service.certificate.empty()))
    throw Error(
        format("--listen: {} needs TLS", text),
        format("set service.certificate and service.private_key in {}, or listen on the loopback",
               config.path));
  TcpListener listener{.hosts = service.hosts};
  place =
      local_address(listener.files.emplace_back(once_free([&] { return listen_at(place); })).get());
  for (const std::string& path : {service.certificate, service.private_key}) {
    if (!path.empty())
      listener.files.push_back(
          sealed_file("tls", read_file(AT_FDCWD, join_path(parent_path(config.path), path))));
  }
  for (const Address& address : addresses_of(place.address)) {
    listener.hosts.push_back(address.text());
    listener.endpoints += host_and_port(address.text(), std::to_string(place.port)) + "\n";
    if (is_loopback(address))
      listener.endpoints += format("127.0.0.0/8:{0}\nlocalhost:{0}\n", place.port);
  }
  listener.url = format("http{}://{}", service.certificate.empty() ? "" : "s",
                        host_and_port(place.address.text(), std::to_string(place.port)));
  return listener;
}

}  // namespace stockade::cli
