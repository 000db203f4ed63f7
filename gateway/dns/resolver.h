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
  // Reads its files now, since it cannot later.
  explicit Resolver(EventLoop& loop);
  ~Resolver();

  // IPv4 first. Empty if there is no such name, or no answer in time.
  std::vector<Address> resolve(const std::string& name, std::chrono::seconds patience);
  // The reply of a name server, as it came. Empty if there is none in time.
  std::string query(const std::string& name, uint16_t type, std::chrono::seconds patience);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace stockade::gateway
