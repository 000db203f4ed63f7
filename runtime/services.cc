#include "runtime/services.h"

#include <poll.h>
#include <sys/socket.h>

#include <chrono>
#include <thread>

#include "base/error.h"
#include "base/os/sockets.h"

namespace stockade::runtime {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

bool is_ready(const Value& service, std::chrono::milliseconds timeout) {
  return service["port"].is_null() ? run({in_shell(service["ready"].text())}, timeout).is_success()
                                   : is_listening(service["port"].as<uint16_t>());
}

}  // namespace

bool is_listening(uint16_t port) {
  for (const Address& address : {kLoopback4, kLoopback6}) {
    const Fd probe(socket(address.is_v4() ? AF_INET : AF_INET6,
                          SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    const int error = connect_to(probe.get(), {address, port});
    pollfd ready{probe.get(), POLLOUT, 0};
    if (error == 0 ||
        (error == EINPROGRESS && poll(&ready, 1, 100) > 0 && ready.revents == POLLOUT))
      return true;
  }
  return false;
}

std::list<BackgroundProcess> start_services(const Value& services) {
  std::list<BackgroundProcess> running;
  for (const auto& [name, service] : services.members()) {
    const std::chrono::milliseconds timeout(service["time"].integer());
    const Clock::time_point deadline = Clock::now() + timeout;
    BackgroundProcess& process =
        running.emplace_back(Subprocess{in_shell(service["command"].text())});
    for (auto pause = 5ms; !is_ready(service, timeout); pause = std::min(pause * 2, 200ms)) {
      if (process.has_ended() || Clock::now() > deadline) {
        const std::string report = process.report();
        throw Error(format("the service {} did not become ready: {}", name,
                           report.substr(report.size() - std::min<size_t>(report.size(), 1000))),
                    "have its command stay in the foreground, or raise its time");
      }
      std::this_thread::sleep_for(pause);
    }
  }
  return running;
}

}  // namespace stockade::runtime
