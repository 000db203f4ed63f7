#pragma once

#include <list>
#include <map>
#include <memory>
#include <vector>

#include "gateway/dns/name_server.h"
#include "gateway/gateway.h"
#include "gateway/io/fiber.h"
#include "protocol/gateway.h"

namespace stockade::gateway {

// The gateway's main loop. It accepts connections, gives each a fiber, and acts on the supervisor's
// commands.
class Server {
 public:
  // Takes the sockets out of `start`.
  Server(Gateway& gateway, const protocol::to_gateway::Serve& start);

  // Returns at Stop, or once a Drain is done. Open connections are then reset and recorded as
  // ended.
  void run();

 private:
  // An accepted socket, and the fiber that serves it.
  struct Connection {
    Route route;
    Fd socket;
    std::unique_ptr<Fiber> fiber;
  };

  void listen_on(std::vector<Fd> listeners, size_t published);
  void start_accepting();
  void widen(const protocol::to_gateway::Widen& more);
  void accept_on(int listener, bool is_published);
  void start(Fd socket, bool is_published);
  void handle_command();
  void confirm_withdrawal(bool changed_access);
  bool close_withdrawn_connections();
  void drain();

  Gateway& gateway_;
  NameServer name_server_{gateway_};
  Fd dns_socket_;
  std::vector<Fd> published_;                    // Listeners on the host.
  std::vector<Fd> listeners_;                    // Listeners in the task.
  std::vector<std::pair<int, bool>> unstarted_;  // Listeners with no fiber yet, and if published.
  Channel commands_;
  Watch commands_watch_;
  size_t most_connections_;
  std::map<int64_t, Connection> connections_;
  int64_t accepted_ = 0;
  std::list<Fiber> fibers_;
};

}  // namespace stockade::gateway
