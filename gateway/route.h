#pragma once

#include <set>
#include <string>

#include "base/address.h"
#include "policies/network/connections.h"
#include "policies/network/target.h"

namespace stockade::gateway {

// The destination of one of the task's connections.
struct Route {
  policies::Endpoint endpoint;
  // Set if the task connected to the loopback port that stands for a provider.
  const policies::Provider* provider = nullptr;
  std::string via;  // The address that the task connected to, for the audit.
  // The real addresses that were permitted, which a revocation checks again.
  std::set<Address> dialled;
  // The connection has been authorised, so a revocation may close it.
  bool is_open = false;
};

}  // namespace stockade::gateway
