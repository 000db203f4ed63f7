#pragma once

#include <list>
#include <memory>

#include "gateway/dns/name_server.h"
#include "gateway/gateway.h"

namespace stockade::gateway {

// Takes the task's connections and the supervisor's orders.
class Server {
 public:
  struct Sockets {
    Fd spec;
    Fd name_server;
    std::vector<Fd> published;
    std::vector<Fd> listeners;
  };

  Server(Gateway& gateway, Sockets sockets);

  // Until it is told to stop. Whatever is then open is reset, and recorded as ended.
  void run();

 private:
  struct Connection {
    Route route;
    Fd socket;
    std::unique_ptr<Fiber> fiber;
  };

  void accept_on(int listener, bool is_published);
  void start(Fd socket, bool is_published);
  void obey();
  bool close_what_is_withdrawn();
  void drain();

  Gateway& gateway_;
  NameServer name_server_{gateway_};
  Sockets sockets_;
  Channel spec_;
  Watch orders_watch_;
  size_t most_connections_;
  std::map<int64_t, Connection> connections_;
  int64_t accepted_ = 0;
  std::list<Fiber> fibers_;
};

}  // namespace stockade::gateway
