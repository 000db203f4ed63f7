#pragma once

#include <atomic>
#include <functional>
#include <string>
#include <thread>

#include "base/os/fd.h"

namespace stockade::test {

// A server in a thread of the test. It takes one connection at a time.
class Server {
 public:
  using Handler = std::function<void(int connection)>;

  static Handler saying(const std::string& text);

  // On a free port of a loopback address, or on a Unix socket if `address` is a path.
  explicit Server(Handler handler, const std::string& address = "127.0.0.1");
  ~Server();

  std::string port() const { return std::to_string(port_); }
  std::string grant() const { return "localhost:" + port(); }
  int connections() const { return connections_; }

 private:
  Fd listener_;
  uint16_t port_ = 0;
  std::atomic<int> connections_ = 0;
  std::thread thread_;
};

}  // namespace stockade::test
