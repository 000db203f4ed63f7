#include "policies/syscall_policy.h"

#include <algorithm>

#include "common/error.h"
#include "common/text.h"

namespace stockade {
namespace {

constexpr size_t kNestedBit = 1;
constexpr size_t kWritableBit = 2;

bool protects_host(const SyscallGuard& guard) {
  return guard.danger == Danger::kHostIsWritable ||
         guard.danger == Danger::kHostIsWritableFromUserNamespace;
}

}  // namespace

SyscallPolicy::SyscallPolicy(const Policy& policy)
    : allowed_(policy.process.allow_syscalls),
      denied_(policy.process.deny_syscalls),
      nested_(policy.process.nested),
      host_is_writable_(policy.files.writes_to_host()) {}

Policy SyscallPolicy::common_kind(size_t kind) {
  Policy policy;
  policy.process.nested = (kind & kNestedBit) != 0;
  if (kind & kWritableBit) policy.files.mode = WorkspaceMode::kInPlace;
  return policy;
}

std::optional<size_t> SyscallPolicy::kind() const {
  if (!allowed_.empty() || !denied_.empty()) return std::nullopt;
  return (nested_ ? kNestedBit : 0) | (host_is_writable_ ? kWritableBit : 0);
}

bool SyscallPolicy::stands(const SyscallGuard& guard, const std::string& name) const {
  switch (guard.danger) {
    case Danger::kAlways:
      return true;
    case Danger::kByDefault:
      return !allowed_.contains(name);
    case Danger::kUnlessNested:
      return !allowed_.contains(name) && !nested_;
    case Danger::kHostIsWritable:
      return host_is_writable_;
    case Danger::kHostIsWritableFromUserNamespace:
      return host_is_writable_ && (nested_ || allowed_.contains("clone") ||
                                   allowed_.contains("clone3") || allowed_.contains("unshare"));
  }
  return true;
}

const SyscallGuard* SyscallPolicy::guard_on(const std::string& name) const {
  for (const SyscallGuard& guard : syscall_guards()) {
    if (stands(guard, name) && is_among(name, guard.names)) return &guard;
  }
  return nullptr;
}

void SyscallPolicy::check() const {
  for (const std::string& name : denied_) {
    if (is_among(name, "brk execve exit_group mmap sendmsg")) {
      throw Error(format("process.deny_syscalls: no command can be started without {}", name),
                  "take it off the list");
    }
  }
  for (const std::string& name : allowed_) {
    const SyscallGuard* guard = guard_on(name);
    if (guard && guard->allowed.empty() && !denied_.contains(name)) {
      throw Error(format("process.allow_syscalls: {} could make a host file privileged", name),
                  "take it off the list, or do without write grants and the in-place mode");
    }
  }
}

std::vector<SyscallRule> SyscallPolicy::rules() const {
  std::set<std::string> names = allowed_;
  for (const SyscallGroup& group : syscall_groups()) {
    if (group.when == When::kAlways || (group.when == When::kNested && nested_)) {
      for (const std::string_view name : split(group.names, ' ')) names.emplace(name);
    }
  }
  std::vector<SyscallRule> rules;
  for (const std::string& name : names) {
    if (denied_.contains(name)) continue;
    const SyscallGuard* guard = guard_on(name);
    if (!guard) {
      rules.push_back({name});
    } else if (guard->allowed.empty() && guard->error == ENOSYS) {
      // Only a libc looking for an older call to use. Asking the supervisor would slow each fork.
      rules.push_back({.name = name, .quiet_error = ENOSYS});
    } else {
      for (const std::vector<ArgumentTest>& tests : guard->allowed) rules.push_back({name, tests});
    }
  }
  return rules;
}

SyscallRefusal SyscallPolicy::explain(const std::string& name) const {
  if (denied_.contains(name)) return {ENOSYS, "process.deny_syscalls lists it", ""};
  const std::string allow = is_syscall_name(name) ? "--allow-syscall " + name : "";
  const auto groups = syscall_groups();
  const auto group =
      std::ranges::find_if(groups, [&](const SyscallGroup& g) { return is_among(name, g.names); });
  if (group == groups.end()) return {ENOSYS, "it is not on the allow-list", allow};
  if (group->when == When::kNested) return {ENOSYS, std::string(group->reason), "--nested"};

  const SyscallGuard* guard = guard_on(name);
  if (group->when != When::kAlways || !guard) {
    return {ENOSYS, std::string(group->reason), allow, group->when == When::kProbed};
  }
  SyscallRefusal refusal{guard->error, format("the filter refuses {}", guard->refuses), ""};
  if (protects_host(*guard)) {
    refusal.rule += " while a host path is writable";
    refusal.cure = "do without write grants; or, if directories pass a setgid bit on, clear it";
  }
  if (guard->danger == Danger::kByDefault) refusal.cure = allow;
  if (guard->danger == Danger::kUnlessNested) refusal.cure = "--nested";
  return refusal;
}

}  // namespace stockade
