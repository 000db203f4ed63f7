#pragma once

#include <memory>
#include <vector>

#include "gateway/gateway.h"
#include "gateway/http/transaction.h"
#include "gateway/io/fiber.h"

namespace stockade::gateway {

// The connections to the real server that serve one of the task's connections. None is made until a
// request has been authorised.
class UpstreamPool {
  struct Connection;

 public:
  enum class Version : uint8_t { kHttp1, kEither, kHttp2 };

  // The use of a connection for one transaction. When the lease ends, the connection goes back to
  // the pool if it can carry another.
  class Lease {
   public:
    Lease(UpstreamPool& owner, std::shared_ptr<Connection> connection);
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease();

    Transaction& transaction() { return *transaction_; }
    int64_t connection_number() const;
    bool is_forwarded() const;  // The peer is the upstream proxy, and not the server.
    bool is_reused() const { return is_reused_; }

   private:
    UpstreamPool& owner_;
    std::shared_ptr<Connection> connection_;
    std::unique_ptr<Transaction> transaction_;
    bool is_reused_;
  };

  UpstreamPool(Gateway& gateway, Route& route, bool is_secure, Version version)
      : gateway_(gateway), route_(route), is_secure_(is_secure), version_(version) {}

  bool is_secure() const { return is_secure_; }
  // Returns a lease on an open connection, or dials. With TLS, the server's certificate has been
  // verified. An upgrade always gets a tunnel, because an upstream proxy would not forward it.
  std::unique_ptr<Lease> borrow(bool is_upgrade);

 private:
  std::shared_ptr<Connection> find_open();
  void dial(Connection& connection, bool is_upgrade);
  std::shared_ptr<Connection> connect(bool is_upgrade);

  Gateway& gateway_;
  Route& route_;
  bool is_secure_;
  Version version_;
  std::vector<std::shared_ptr<Connection>> open_;
  std::weak_ptr<WaitQueue> first_dial_;
};

}  // namespace stockade::gateway
