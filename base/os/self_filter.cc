#include "base/os/self_filter.h"

#include <seccomp.h>

#include <memory>

#include "base/error.h"
#include "base/text.h"

namespace stockade {
namespace {

void check_libseccomp(int result) {
  if (result < 0) throw Error::from_errno(-result, "load this process's own filter");
}

}  // namespace

void restrict_own_syscalls(std::string_view calls, const std::vector<SyscallRule>& rules) {
  const std::unique_ptr<void, void (*)(void*)> filter(seccomp_init(SCMP_ACT_ERRNO(EPERM)),
                                                      seccomp_release);
  const auto add = [&](const SyscallRule& rule) {
    std::vector<scmp_arg_cmp> tests;
    tests.reserve(rule.tests.size());
    for (const ArgumentTest& test : rule.tests)
      tests.push_back({test.index, SCMP_CMP_MASKED_EQ, test.mask, test.value});
    if (const std::optional<int> number = syscall_number(rule.name))
      check_libseccomp(seccomp_rule_add_array(
          filter.get(), rule.quiet_error ? SCMP_ACT_ERRNO(rule.quiet_error) : SCMP_ACT_ALLOW,
          *number, tests.size(), tests.data()));
  };
  for (const std::string_view name : split(calls, ' ')) add({std::string(name)});
  for (const SyscallRule& rule : rules) add(rule);
  check_libseccomp(seccomp_load(filter.get()));
}

}  // namespace stockade
