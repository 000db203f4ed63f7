#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/address.h"

namespace stockade::gateway {

// Each name that the task may reach gets an address of its own, which gives the name back when the
// task connects. The block looks public to clients that check, and never leaves the task.
class Names {
 public:
  std::optional<Address> address_of(const std::string& name);  // Empty once the block is used up.
  const std::string* name_at(const Address& address) const;

 private:
  std::map<std::string, uint32_t> numbers_;
  std::vector<const std::string*> names_;
};

}  // namespace stockade::gateway
