#pragma once

#include <set>
#include <string>
#include <vector>

#include "base/os/syscalls.h"
#include "policies/policy.h"
#include "policies/syscall_list.h"
#include "policies/watched_calls.h"

namespace stockade::policies {

// Why a call was refused, and what the task is told.
struct SyscallRefusal {
  int error;
  std::string rule;
  std::string cure;
  bool routine = false;  // Programs try it and carry on.
};

// What one policy makes of the allow-list.
class SyscallPolicy {
 public:
  SyscallPolicy(const ProcessPolicy& process, const FilePolicy& files);

  // Throws if the policy denies a call that starting needs, or allows one that voids a promise.
  void check() const;
  std::vector<SyscallRule> rules() const;
  // The same less what is watched, which the filter then holds as it holds what is refused.
  std::vector<SyscallRule> rules(Watching watching) const;
  // What rules() say of a watched call.
  bool allows(const std::string& name, std::span<const uint64_t> arguments) const;
  // For a call that the rules did not allow.
  SyscallRefusal explain(const std::string& name, std::span<const uint64_t> arguments = {}) const;
  // Whether the only thing against a call is that its mode has a setuid or setgid bit.
  bool refuses_only_mode(const std::string& name) const;

  // Policies that name no calls differ in few ways, so their filters are built ahead.
  static constexpr size_t kCommonKinds = 16;
  static std::pair<Policy, Watching> common_kind(size_t kind);
  std::optional<size_t> kind(Watching watching) const;

 private:
  bool stands(const SyscallGuard& guard, const std::string& name) const;
  const SyscallGuard* guard_on(const std::string& name) const;

  std::set<std::string> allowed_;
  std::set<std::string> denied_;
  bool nested_;
  bool makes_namespaces_;
  bool host_is_writable_;
};

}  // namespace stockade::policies
