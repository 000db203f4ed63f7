#include "sandbox/filter.h"

#include <linux/seccomp.h>
#include <poll.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <memory>

#include "base/error.h"

namespace stockade::sandbox {
namespace {

void check_libseccomp(int result, std::string_view subject) {
  if (result < 0) throw Error::from_errno(-result, format("compile the filter ({})", subject));
}

void add_rule(scmp_filter_ctx context, const SyscallRule& rule) {
  const std::optional<int> number = syscall_number(rule.name);
  if (!number) return;
  std::vector<scmp_arg_cmp> tests;
  tests.reserve(rule.tests.size());
  for (const ArgumentTest& test : rule.tests) {
    tests.push_back({test.index, SCMP_CMP_MASKED_EQ, test.mask, test.value});
  }
  const uint32_t action = rule.quiet_error ? SCMP_ACT_ERRNO(rule.quiet_error) : SCMP_ACT_ALLOW;
  check_libseccomp(seccomp_rule_add_array(context, action, *number, tests.size(), tests.data()),
                   rule.name);
}

void respond(int listener, const seccomp_notif_resp& response) {
  const int result = ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
  if (result < 0 && errno != ENOENT) check(result, "answer a held system call");
}

int events_on(int listener) {
  pollfd ready{listener, POLLIN, 0};
  check(poll(&ready, 1, 0), "look at the seccomp listener");
  return ready.revents;
}

}  // namespace

Filter compile_filter(const std::vector<SyscallRule>& rules) {
  constexpr unsigned kApiWithNotify = 6;  // A probe would test the build machine's kernel.
  constexpr uint32_t kBinaryTree = 2;
  check_libseccomp(seccomp_api_set(kApiWithNotify), "API level");
  const std::unique_ptr<void, void (*)(void*)> context(seccomp_init(SCMP_ACT_NOTIFY),
                                                       seccomp_release);
  check_libseccomp(seccomp_attr_set(context.get(), SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_NOTIFY),
                   "other architectures");
  check_libseccomp(seccomp_attr_set(context.get(), SCMP_FLTATR_CTL_OPTIMIZE, kBinaryTree), "tree");
  for (const SyscallRule& rule : rules) add_rule(context.get(), rule);

  const Fd file(check(memfd_create("filter", MFD_CLOEXEC), "make a file for the filter"));
  check_libseccomp(seccomp_export_bpf(context.get(), file.get()), "export");
  check(lseek(file.get(), 0, SEEK_SET), "rewind the filter");
  const std::string bytes = read_all(file.get());
  Filter filter(bytes.size() / sizeof(sock_filter));
  std::memcpy(filter.data(), bytes.data(), filter.size() * sizeof(sock_filter));
  return filter;
}

Fd load_filter(const Filter& filter) {
  const sock_fprog program{static_cast<uint16_t>(filter.size()),
                           const_cast<sock_filter*>(filter.data())};
  const long listener =
      syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
              SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, &program);
  if (listener >= 0) return Fd(listener);
  const Error error = Error::from_errno(errno, "load the seccomp filter");
  throw error.with_cure(error.code() == EBUSY
                            ? "an outer sandbox has the one seccomp listener: run outside it"
                            : "use Linux 6.1 or newer, built with CONFIG_SECCOMP_FILTER");
}

std::optional<HeldCall> next_held_call(int listener) {
  if (!(events_on(listener) & POLLIN)) return std::nullopt;
  seccomp_notif call{};
  const int result = ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call);
  if (result < 0 && (errno == ENOENT || errno == EINTR)) return std::nullopt;  // It was withdrawn.
  check(result, "receive a held system call");
  constexpr int kX32Bit = 0x4000'0000;
  HeldCall held{call.id, call.data.nr,
                call.data.arch == seccomp_arch_native() && !(call.data.nr & kX32Bit),
                static_cast<pid_t>(call.pid)};
  std::ranges::copy(call.data.args, held.arguments.begin());
  return held;
}

bool has_no_processes(int listener) {
  return (events_on(listener) & POLLHUP) != 0;
}

bool is_still_held(int listener, const HeldCall& call) {
  return ioctl(listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &call.id) == 0;
}

void refuse_call(int listener, const HeldCall& call, int error) {
  respond(listener, {.id = call.id, .error = -error});
}

void complete_call(int listener, const HeldCall& call) {
  respond(listener, {.id = call.id});
}

void release_call(int listener, const HeldCall& call) {
  respond(listener, {.id = call.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE});
}

void speed_up_held_calls(int listener) {
  constexpr auto kSetFlags = SECCOMP_IOW(4, __u64);
  constexpr uint64_t kSyncWakeUp = 1;
  ioctl(listener, kSetFlags, kSyncWakeUp);
}

}  // namespace stockade::sandbox
