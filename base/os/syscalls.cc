#include "base/os/syscalls.h"

#include <seccomp.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>
#include <string_view>

namespace stockade {
namespace {

// Calls that libseccomp 2.5 may not know. They have the same numbers on every architecture.
constexpr int kFirstRecent = 451;
constexpr auto kRecent = std::to_array<std::string_view>(
    {"cachestat", "fchmodat2", "map_shadow_stack", "futex_wake", "futex_wait", "futex_requeue",
     "statmount", "listmount", "lsm_get_self_attr", "lsm_set_self_attr", "lsm_list_modules",
     "mseal", "setxattrat", "getxattrat", "listxattrat", "removexattrat", "open_tree_attr",
     "file_getattr", "file_setattr"});

// Returns a negative number for a call that this architecture lacks.
int resolve(const std::string& name) {
  const auto* recent = std::ranges::find(kRecent, name);
  if (recent != kRecent.end()) return kFirstRecent + static_cast<int>(recent - kRecent.begin());
  return seccomp_syscall_resolve_name(name.c_str());
}

}  // namespace

bool is_syscall_name(const std::string& name) {
  return resolve(name) != __NR_SCMP_ERROR;
}

std::optional<int> syscall_number(const std::string& name) {
  const int number = resolve(name);
  return number >= 0 ? std::optional(number) : std::nullopt;
}

std::string syscall_name(int number) {
  if (number < 0) return std::to_string(number);
  const size_t recent = number - kFirstRecent;
  if (recent < kRecent.size()) return std::string(kRecent[recent]);
  const std::unique_ptr<char, void (*)(void*)> name(
      seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, number), std::free);
  return name ? name.get() : std::to_string(number);
}

}  // namespace stockade
