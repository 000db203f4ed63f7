#pragma once

#include "base/os/fd.h"
#include "protocol/control.h"

namespace stockade::sandbox {

// Both ends of a pty.
struct Terminal {
  Fd master;
  Fd slave;
};

// A new pty in the task's own /dev/pts, with the caller's modes and size. If it is the task's
// input, it becomes this session's controlling terminal.
Terminal open_terminal(const protocol::Stdio& stdio);

}  // namespace stockade::sandbox
