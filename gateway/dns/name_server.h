#pragma once

#include <set>
#include <string>
#include <variant>

#include "base/error.h"
#include "gateway/dns/message.h"
#include "gateway/gateway.h"

namespace stockade::gateway {

// Answers the task's DNS. A question for an address, or about a name that is not granted, is
// answered from the policy alone. Any other is written anew from its name and type, counted as an
// upload, recorded, and put to the host's name servers.
class NameServer {
 public:
  explicit NameServer(Gateway& gateway) : gateway_(gateway) {}

  [[noreturn]] void serve_datagrams(int socket);
  // Returns when the client has closed the connection, or has left it idle.
  void serve_connection(Fd socket);

 private:
  // A question that may go outside.
  struct Lookup {
    std::string name;
    std::string host;  // The granted name or address that `name` is about.
    uint16_t type = 0;
  };
  using Step = std::variant<dns::Answer, Lookup>;

  // Returns the answer if the policy settles it, and otherwise the lookup to make.
  Step consider(const dns::Query& query);
  Step consider_address(const dns::Query& query, const Address& address) const;
  dns::Answer look_up(const Lookup& lookup);
  void authorise(const Lookup& lookup);
  void report(const std::string& target, const Error& error);

  Gateway& gateway_;
  std::set<std::string> service_names_;  // Names looked up outside under another name's grant.
};

}  // namespace stockade::gateway
