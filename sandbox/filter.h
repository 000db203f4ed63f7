#pragma once

#include <linux/filter.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/fd.h"
#include "common/syscalls.h"

namespace stockade {

using Filter = std::vector<sock_filter>;

// A seccomp program that checks the architecture, allows what `rules` allow, and holds every
// other call for a listener to refuse. With no listener left, those fail with ENOSYS.
Filter compile_filter(const std::vector<SyscallRule>& rules);

// Puts this process under `filter`, and returns its listener.
Fd load_filter(const Filter& filter);

// A call that the filter is holding.
struct HeldCall {
  uint64_t id;
  int number;
  bool is_native;  // Not of another ABI, such as the 32-bit one.
};

// Empty if no call is waiting. Never blocks.
std::optional<HeldCall> next_held_call(int listener);
// Whether every process under the filter has gone.
bool is_deserted(int listener);
void refuse_call(int listener, const HeldCall& call, int error);

}  // namespace stockade
