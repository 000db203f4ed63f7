#include "gateway/dns/synthetic_addresses.h"

namespace stockade::gateway {
namespace {

constexpr uint32_t kFirst = 0x1c530001;  // 28.83.0.1
constexpr size_t kMostNames = 65'000;

}  // namespace

std::optional<Address> SyntheticAddresses::address_of(const std::string& name) {
  if (!numbers_.contains(name)) {
    if (names_.size() == kMostNames) return std::nullopt;
    names_.push_back(&numbers_.emplace(name, names_.size()).first->first);
  }
  return Address::v4(kFirst + numbers_.at(name));
}

const std::string* SyntheticAddresses::name_at(const Address& address) const {
  const uint32_t number = address.last_four() - kFirst;
  return address.is_v4() && number < names_.size() ? names_[number] : nullptr;
}

}  // namespace stockade::gateway
