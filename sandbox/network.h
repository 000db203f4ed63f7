#pragma once

#include <cstdint>
#include <vector>

#include "common/fd.h"

namespace stockade {

// Moves into a network namespace that has a loopback device and no link.
void enter_empty_network();

// Non-blocking sockets that listen on each port of 127.0.0.1 and, where there is IPv6, of ::1.
std::vector<Fd> listen_on_loopback(const std::vector<uint16_t>& ports);

}  // namespace stockade
