#pragma once

#include <list>

#include "base/value.h"
#include "runtime/subprocess.h"

namespace stockade::runtime {

// Whether a server accepts connections on that port of either loopback address.
bool is_listening(uint16_t port);

// Starts each service that a harness declares, and returns once all are ready. Throws if one exits
// or is late. The services are killed with the list.
std::list<BackgroundProcess> start_services(const Value& services);

}  // namespace stockade::runtime
