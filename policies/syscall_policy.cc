#include "policies/syscall_policy.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace stockade::policies {
namespace {

constexpr size_t kNestedBit = 1;
constexpr size_t kWritableBit = 2;
constexpr size_t kImageBit = 4;
constexpr size_t kWatchingShift = 3;

// libseccomp takes one test for each argument, so two are merged. They never contradict each other.
SyscallRule narrowed(SyscallRule rule, const ArgumentTest& test) {
  const auto same = std::ranges::find(rule.tests, test.index, &ArgumentTest::index);
  if (same == rule.tests.end()) {
    rule.tests.push_back(test);
  } else {
    *same = {test.index, same->mask | test.mask, same->value | test.value};
  }
  return rule;
}

bool all_hold(const std::vector<ArgumentTest>& tests, std::span<const uint64_t> arguments) {
  return std::ranges::all_of(tests, [&](const ArgumentTest& test) {
    return test.index < arguments.size() && (arguments[test.index] & test.mask) == test.value;
  });
}

bool protects_host(const SyscallGuard& guard) {
  return guard.scope == GuardScope::kHostIsWritable ||
         guard.scope == GuardScope::kHostIsWritableFromUserNamespace;
}

}  // namespace

SyscallPolicy::SyscallPolicy(const ProcessPolicy& process, const FilePolicy& files)
    : allowed_(process.allow_syscalls),
      denied_(process.deny_syscalls),
      nested_(process.nested),
      has_image_(!files.image.empty()),
      makes_namespaces_(process.may_make_namespaces()),
      host_is_writable_(files.writes_to_host()) {}

std::pair<Policy, Watching> SyscallPolicy::common_kind(size_t kind) {
  Policy policy;
  policy.process.nested = (kind & kNestedBit) != 0;
  if (kind & kWritableBit) policy.files.mode = WorkspaceMode::kInPlace;
  if (kind & kImageBit) policy.files.image = "any";
  return {policy, static_cast<Watching>(kind >> kWatchingShift)};
}

std::optional<size_t> SyscallPolicy::kind(Watching watching) const {
  if (!allowed_.empty() || !denied_.empty()) return std::nullopt;
  return (nested_ ? kNestedBit : 0) | (host_is_writable_ ? kWritableBit : 0) |
         (has_image_ ? kImageBit : 0) | static_cast<size_t>(watching) << kWatchingShift;
}

bool SyscallPolicy::stands(const SyscallGuard& guard, const std::string& name) const {
  switch (guard.scope) {
    case GuardScope::kAlways:
      return true;
    case GuardScope::kByDefault:
      return !allowed_.contains(name);
    case GuardScope::kUnlessNested:
      return !allowed_.contains(name) && !nested_;
    case GuardScope::kHostIsWritable:
      return host_is_writable_;
    case GuardScope::kHostIsWritableFromUserNamespace:
      return host_is_writable_ && makes_namespaces_;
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
    if (group.when == When::kAlways || (group.when == When::kNested && nested_) ||
        (group.when == When::kInImage && (has_image_ || nested_))) {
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
      // libc falls back to an older call on ENOSYS. Reporting the refusal would slow each fork.
      rules.push_back({.name = name, .quiet_error = ENOSYS});
    } else {
      for (const std::vector<ArgumentTest>& tests : guard->allowed) rules.push_back({name, tests});
    }
  }
  return rules;
}

std::vector<SyscallRule> SyscallPolicy::rules(Watching watching) const {
  std::vector<SyscallRule> kept;
  const std::span<const WatchedCall> watched = watched_calls();
  for (SyscallRule& rule : rules()) {
    const auto call =
        std::ranges::find_if(watched, [&](const WatchedCall& c) { return rule.name == c.name; });
    const auto exceptions =
        call == watched.end() || rule.quiet_error ? std::nullopt : call->exceptions(watching);
    for (const ArgumentTest& test : exceptions.value_or(std::vector<ArgumentTest>()))
      kept.push_back(narrowed(rule, test));
    if (!exceptions) kept.push_back(std::move(rule));
  }
  return kept;
}

bool SyscallPolicy::allows(const std::string& name, std::span<const uint64_t> arguments) const {
  if (denied_.contains(name)) return false;
  const SyscallGuard* guard = guard_on(name);
  return !guard || std::ranges::any_of(guard->allowed, [&](const auto& tests) {
    return all_hold(tests, arguments);
  });
}

bool SyscallPolicy::refuses_only_mode(const std::string& name) const {
  return host_is_writable_ && !denied_.contains(name) &&
         is_among(name, "chmod fchmod fchmodat fchmodat2");
}

SyscallRefusal SyscallPolicy::explain(const std::string& name,
                                      std::span<const uint64_t> arguments) const {
  if (denied_.contains(name)) return {ENOSYS, "process.deny_syscalls lists it", ""};
  const std::string allow = is_syscall_name(name) ? "--allow-syscall " + name : "";
  const auto groups = syscall_groups();
  const auto group =
      std::ranges::find_if(groups, [&](const SyscallGroup& g) { return is_among(name, g.names); });
  if (group == groups.end()) return {ENOSYS, "it is not on the allow-list", allow};
  if (group->when == When::kNested || group->when == When::kInImage)
    return {ENOSYS, std::string(group->reason), "--nested"};

  const SyscallGuard* guard = guard_on(name);
  if (group->when != When::kAlways || !guard) {
    return {ENOSYS, std::string(group->reason), allow, group->when == When::kProbed};
  }
  for (const SyscallProbe& probe : syscall_probes()) {
    if (probe.name == name && all_hold(probe.tests, arguments))
      return {probe.error, format("the filter refuses {}", probe.feature), allow, true};
  }
  SyscallRefusal refusal{guard->error, format("the filter refuses {}", guard->refuses), ""};
  if (protects_host(*guard)) {
    refusal.rule += " while a host path is writable";
    refusal.cure = "do without the bit, or without write grants";
  }
  if (guard->scope == GuardScope::kByDefault) refusal.cure = allow;
  if (guard->scope == GuardScope::kUnlessNested) refusal.cure = "--nested";
  return refusal;
}

}  // namespace stockade::policies
