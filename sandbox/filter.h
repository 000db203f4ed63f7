#pragma once

#include <linux/filter.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/os/fd.h"
#include "base/os/syscalls.h"

namespace stockade::sandbox {

// A compiled seccomp program.
using Filter = std::vector<sock_filter>;

// A seccomp program that checks the architecture, allows what `rules` allow, and holds every
// other call for a listener. With no listener left, those fail with ENOSYS.
Filter compile_filter(const std::vector<SyscallRule>& rules);

// Puts this process under `filter`, and returns its listener.
Fd load_filter(const Filter& filter);

// A call that the filter is holding.
struct HeldCall {
  uint64_t id;
  int number;
  bool is_native;  // Not of another ABI, such as the 32-bit one.
  pid_t thread;
  std::array<uint64_t, 6> arguments;
};

// Returns the next held call, or nothing if none is waiting. Never blocks.
std::optional<HeldCall> next_held_call(int listener);
// Whether every process under the filter has gone.
bool has_no_processes(int listener);
// Whether the call still waits. If it does, its thread id has not been reused since the call was
// received, so what was read from /proc was the caller's.
bool is_still_held(int listener, const HeldCall& call);
// Makes the call fail with the errno `error`.
void refuse_call(int listener, const HeldCall& call, int error);
// The call returns 0 without being made, since the listener has done its work.
void complete_call(int listener, const HeldCall& call);
// Lets the kernel carry out the call. Never base that decision on the task's memory, which the task
// can change before the kernel reads it.
void release_call(int listener, const HeldCall& call);
// From Linux 6.6, has caller and listener take turns on one processor, which is much quicker.
void speed_up_held_calls(int listener);

}  // namespace stockade::sandbox
