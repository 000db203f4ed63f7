#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/address.h"

namespace stockade::gateway {

// Gives each name that the task looks up an address of its own, so that the address of a connection
// tells the gateway which name was meant. The addresses look public, since some clients refuse
// private ones, but no packet for them leaves the task.
class SyntheticAddresses {
 public:
  // Returns nothing once all the addresses are used up.
  std::optional<Address> address_of(const std::string& name);
  // Returns null for an address that was not given out.
  const std::string* name_at(const Address& address) const;

 private:
  std::map<std::string, uint32_t> numbers_;
  std::vector<const std::string*> names_;
};

}  // namespace stockade::gateway
