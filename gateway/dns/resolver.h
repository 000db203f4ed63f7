#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "base/address.h"
#include "base/os/event_loop.h"

namespace stockade::gateway {

// Looks up granted names as the host would: /etc/hosts, then its name servers, with no search list.
class Resolver {
 public:
  // Reads /etc/hosts and resolv.conf now, because the gateway can open no file later.
  explicit Resolver(EventLoop& loop);
  ~Resolver();

  // Returns the addresses, IPv4 first. There are none if the name is unknown or time runs out.
  std::vector<Address> resolve(const std::string& name, std::chrono::seconds timeout);
  // Returns a name server's reply as it came, or "" if time runs out.
  std::string query(const std::string& name, uint16_t type, std::chrono::seconds timeout);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace stockade::gateway
