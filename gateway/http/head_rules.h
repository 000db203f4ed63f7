#pragma once

#include <cstdint>
#include <string>

#include "base/http/message.h"
#include "gateway/refusal.h"
#include "policies/network/target.h"

// The gateway's rules for a message's head, which hold for HTTP/1 and HTTP/2 alike.
namespace stockade::gateway {

inline constexpr uint32_t kLargestHead = 64 << 10;
Refusal oversized_head();

// Removes the headers that concern only one connection, and those that Connection names.
void drop_hop_by_hop(http::Head& head);

// Returns the host and port that a Host header names, with port 0 if it names no port. Throws a
// Refusal for anything but one plain host.
policies::Endpoint endpoint_named_by(const std::string& authority);

}  // namespace stockade::gateway
