#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "base/os/syscalls.h"
#include "policies/policy.h"
#include "policies/syscall_list.h"
#include "policies/watched_calls.h"

namespace stockade::policies {

// Why a system call was refused, and the errno that the task gets.
struct SyscallRefusal {
  int error;
  std::string rule;
  std::string cure;
  bool routine = false;  // Programs try this as a matter of course, and carry on.
};

// Applies one policy to the allow-list of syscall_list.h. It gives the rules for the task's seccomp
// filter, and explains that filter's refusals.
class SyscallPolicy {
 public:
  SyscallPolicy(const ProcessPolicy& process, const FilePolicy& files);

  // Throws if the policy denies a call that no command can start without, or allows a call that
  // could make a host file privileged.
  void check() const;
  // Returns the rules for every call that the policy allows.
  std::vector<SyscallRule> rules() const;
  // Returns those rules without the watched calls. The filter then passes a watched call to the
  // supervisor, as it does a refused call.
  std::vector<SyscallRule> rules(Watching watching) const;
  // Returns whether the policy allows a watched call with these arguments.
  bool allows(const std::string& name, std::span<const uint64_t> arguments) const;
  // Explains a call that the rules did not allow.
  SyscallRefusal explain(const std::string& name, std::span<const uint64_t> arguments = {}) const;
  // Returns whether a refusal of this call can only mean that its mode has a setuid or setgid bit.
  bool refuses_only_mode(const std::string& name) const;

  // Policies that name no system calls give only a few different filters, which are compiled when
  // Stockade is built. Each is numbered by its kind.
  static constexpr size_t kCommonKinds = 32;
  // Returns a policy of the given kind.
  static std::pair<Policy, Watching> common_kind(size_t kind);
  // Returns this policy's kind, or nothing if the policy needs a filter of its own.
  std::optional<size_t> kind(Watching watching) const;

 private:
  bool stands(const SyscallGuard& guard, const std::string& name) const;
  const SyscallGuard* guard_on(const std::string& name) const;

  std::set<std::string> allowed_;
  std::set<std::string> denied_;
  bool nested_;
  bool has_image_;
  bool makes_namespaces_;
  bool host_is_writable_;
};

}  // namespace stockade::policies
