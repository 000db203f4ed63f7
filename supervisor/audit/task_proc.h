#pragma once

#include <functional>
#include <string>

#include "base/os/fd.h"
#include "supervisor/audit/log.h"

// Facts about a task's live processes. `proc` is the task's own /proc, which lists no others. Each
// function reads a few files for each process or descriptor, and walks no tree of the task's.
namespace stockade::supervisor {

// Returns the process that has a TCP or UDP socket connected to `address`, which is
// SocketAddress::text(). Empty if none has, if several have, or if a socket's process cannot be
// found.
TaskPid process_connected_to(int proc, const std::string& address);

// What the task's processes have done so far, those that were reaped included.
struct WorkDone {
  int64_t written_bytes = 0;  // To any descriptor.
  int64_t kernel_microseconds = 0;
};
WorkDone work_done_by(int proc);

// Calls `take` with an O_PATH descriptor of each regular file that is open but has no name.
void for_each_unlinked_file(int proc, const std::function<void(int file)>& take);

// Returns each thread's count of context switches, as text, or "" if a thread is running. Two equal
// snapshots show that the task did not run between them.
std::string scheduling_snapshot(int proc);

}  // namespace stockade::supervisor
