#pragma once

#include <memory>
#include <vector>

#include "gateway/gateway.h"
#include "gateway/http/head_rules.h"

namespace stockade::gateway {

// The connections to the real server that serve one connection of the task's. None is made until a
// request has been authorised.
class Upstreams {
  struct Connection;

 public:
  enum class Version : uint8_t { kHttp1, kEither, kHttp2 };

  // One exchange. Dropping it keeps the connection for the next, if it is fit.
  class Loan {
   public:
    Loan(Upstreams& owner, std::shared_ptr<Connection> connection);
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;
    ~Loan();

    Leg& leg() { return *leg_; }
    int64_t connection_number() const;
    bool is_forwarded() const;  // The peer is the upstream proxy, and not the server.
    bool is_reused() const { return is_reused_; }

   private:
    Upstreams& owner_;
    std::shared_ptr<Connection> connection_;
    std::unique_ptr<Leg> leg_;
    bool is_reused_;
  };

  Upstreams(Gateway& gateway, Route& route, bool is_secure, Version version)
      : gateway_(gateway), route_(route), is_secure_(is_secure), version_(version) {}

  bool is_secure() const { return is_secure_; }
  // If the connection is secure, the server has been verified.
  // A proxy forwards no upgrade, so one needs a tunnel.
  std::unique_ptr<Loan> borrow(bool is_upgrade);

 private:
  std::shared_ptr<Connection> find_open();
  void dial(Connection& connection, bool is_upgrade);
  std::shared_ptr<Connection> connect(bool is_upgrade);

  Gateway& gateway_;
  Route& route_;
  bool is_secure_;
  Version version_;
  std::vector<std::shared_ptr<Connection>> open_;
  std::weak_ptr<Signal> first_dial_;
};

}  // namespace stockade::gateway
