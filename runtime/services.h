#pragma once

#include <list>

#include "base/value.h"
#include "runtime/subprocess.h"

namespace stockade::runtime {

bool is_listening(uint16_t port);

// Starts each service that a harness declares, and returns once all are ready.
std::list<Background> start_services(const Value& services);

}  // namespace stockade::runtime
