#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/address.h"

namespace stockade {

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

// One question of the task's.
class Query {
 public:
  enum class Code : uint8_t { kFine = 0, kFailure = 2, kNoSuchName = 3 };

  static std::optional<Query> parse(std::string_view packet);

  const std::string& name() const { return name_; }
  bool wants_ipv4() const { return type_ == 1; }
  // Resolvers send these beside a question for IPv4, or to put a name to an address.
  bool is_incidental() const { return type_ == 28 || type_ == 65 || type_ == 12; }
  std::string reply(Code code, const std::optional<Address>& address = {}) const;

 private:
  std::string question_;  // The packet, up to the question's end.
  std::string name_;
  int type_ = 0;
};

}  // namespace stockade
