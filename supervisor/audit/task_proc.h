#pragma once

#include <string>

#include "common/fd.h"
#include "supervisor/audit/log.h"

// Facts about a task's live processes. `proc` is the task's own /proc, which lists no others.
namespace stockade {

// The process that has a TCP or UDP socket connected to `place`, which is SocketAddress::text().
// Empty if none has, if several have, or if a socket's process cannot be found.
TaskPid process_connected_to(int proc, const std::string& place);

// A text that stays the same as long as no thread of the task runs. Empty if one is running.
std::string idleness_of(int proc);

}  // namespace stockade
