// Promise 4, and the filter's part in promise 7.

#include <sys/syscall.h>

#include "base/text.h"
#include "policies/syscall_list.h"
#include "tests/support/fixture.h"

namespace stockade::test {
namespace {

class Syscalls : public Scratch {
 protected:
  static std::string call(const std::string& name, const std::string& arguments = "") {
    return format("/probe syscall {} {}; ", syscall_number(name).value_or(-1), arguments);
  }
  std::string answer(const Words& flags, const std::string& script) {
    return run(with_probe(flags), script).out;
  }
};

// With all-ones arguments none of these could do harm, even if the filter let it through.
TEST_F(Syscalls, EveryCallLeftOffTheListGetsEnosysAndIsReported) {
  std::string script;
  std::string expected;
  Words names;
  for (const policies::SyscallGroup& group : policies::syscall_groups()) {
    for (const std::string_view name : split(group.names, ' ')) {
      if (group.when == policies::When::kAlways || !syscall_number(std::string(name))) continue;
      script += call(names.emplace_back(name), "-1 -1 -1 -1 -1 -1");
      expected += "ENOSYS\n";
    }
  }
  const Outcome outcome = run(with_probe(), script);
  EXPECT_GT(names.size(), 40U);
  EXPECT_EQ(outcome.out, expected);
  for (const std::string& name : names) EXPECT_FALSE(denial_of(outcome, name).is_null()) << name;
}

TEST_F(Syscalls, ADenialNamesItsCureAndTheCureWorks) {
  const std::string session_keyring = call("keyctl", "0 -3 0");
  const Outcome denied = run(with_probe(), session_keyring + session_keyring + "true");
  EXPECT_TRUE(printed(denied, "ENOSYS\nENOSYS\n"));
  EXPECT_EQ(denial_of(denied, "keyctl")["count"].integer(), 2);
  EXPECT_TRUE(contains(denied.err, "--allow-syscall keyctl"));
  EXPECT_EQ(answer({"--allow-syscall", "keyctl"}, session_keyring), "ok\n");
}

TEST_F(Syscalls, ADenialBeatsAGrant) {
  const std::string script = call("getppid");
  EXPECT_EQ(answer({}, script), "ok\n");
  EXPECT_EQ(
      answer({"--deny-syscall", "sysinfo", "--allow-syscall", "sysinfo"}, call("sysinfo", "0")),
      "ENOSYS\n");
  EXPECT_EQ(answer({"--allow-syscall", "sysinfo"}, call("sysinfo", "0")), "EFAULT\n");
}

TEST_F(Syscalls, ATaskMayBeDeniedWhatInitItselfNeeds) {
  const Words flags = {"--deny-syscall", "clone",          "--deny-syscall",
                       "waitid",         "--deny-syscall", "poll"};
  EXPECT_TRUE(contains(run_words(with_probe(flags), {"/probe", "fork", "1"}).out, "0"));
}

#ifdef __x86_64__
TEST_F(Syscalls, OtherAbisAreRefusedWhateverTheNumber) {
  // 20 is getpid there, and here writev, which is on the list.
  const Outcome outcome =
      run(with_probe(), format("/probe syscall32 20; /probe syscall {}", 0x40000000 + SYS_getpid));
  EXPECT_EQ(outcome.out, "ENOSYS\nENOSYS\n");
  EXPECT_EQ(denial_of(outcome, "32-bit calls")["count"].integer(), 2);
  EXPECT_EQ(host(world().probe() + " syscall32 20"), "ok\n");
}
#endif

TEST_F(Syscalls, AFloodOfUnknownCallsIsFolded) {
  const Outcome outcome =
      run(with_probe(), "for n in $(seq 1000 1040); do /probe syscall $n; done");
  EXPECT_EQ(outcome.result["denied"].items().size(), 1U);
  EXPECT_EQ(denial_of(outcome, "unknown calls")["count"].integer(), 41);
}

TEST_F(Syscalls, SocketFamiliesAreListed) {
  for (const char* ordinary : {"1 1 0", "2 1 0", "2 0x80802 17", "10 1 6", "16 3 0"}) {
    EXPECT_EQ(answer({}, call("socket", ordinary)), "ok\n") << ordinary;
  }
  // vsock, the same with bits that the kernel ignores, packet, crypto, raw, SCTP, netfilter.
  for (const char* odd :
       {"40 1 0", "0x100000028 1 0", "17 3 0", "38 5 0", "2 3 1", "2 1 132", "16 3 12"}) {
    const Outcome outcome = run(with_probe(), call("socket", odd));
    EXPECT_EQ(outcome.out, "EAFNOSUPPORT\n") << odd;
    EXPECT_FALSE(denial_of(outcome, "socket").is_null()) << odd;
  }
  const Words all = {"--allow-syscall", "socket"};
  EXPECT_EQ(answer(all, call("socket", "16 3 15") + call("socket", "2 3 1")), "ok\nEPERM\n");
  EXPECT_EQ(answer(all, call("socket", "40 1 0")), "EAFNOSUPPORT\n");
}

TEST_F(Syscalls, NewNamespacesNeedNested) {
  const std::string script =
      call("unshare", "0x10000000") + call("clone", "0x10000011 0 0 0 0") + call("clone3", "0 0");
  const Outcome denied = run(with_probe(), script);
  EXPECT_EQ(denied.out, "EPERM\nEPERM\nENOSYS\n");
  EXPECT_TRUE(contains(denied.err, "cure: --nested"));
  EXPECT_EQ(answer({"--nested"}, script), "ok\nok\nEINVAL\n");
}

TEST_F(Syscalls, AHostFileNeverGainsASetuidBitOrBecomesADevice) {
  const std::string attempts = call("fchmodat", "-100 f 04755") + call("fchmodat", "-100 f 02755") +
                               call("openat", "-100 g 0101 04755") +
                               call("mknodat", "-100 h 0104755 0") +
                               call("mknodat", "-100 i 020644 0");
  write("f", "");
  for (const char* user : {"user", "root"}) {
    EXPECT_EQ(answer({"--mode", "in-place", "--user", user},
                     attempts + call("openat", "-100 . 020200001 04755") +
                         call("fchmodat2", "-100 f 04755 0") +
                         call("renameat2", "-100 f -100 j 4") + call("openat2", "-100 f 0 0")),
              "EPERM\nEPERM\nEPERM\nEPERM\nEPERM\nEPERM\nEPERM\nEPERM\nENOSYS\n");
  }
  EXPECT_EQ(host("find . -perm /6000 -o ! -type f ! -type d"), "");
  EXPECT_EQ(answer({"--mode", "in-place"}, call("fchmodat", "-100 f 0700")), "ok\n");
  EXPECT_EQ(answer({}, "cd /tmp; touch f; " + attempts), "ok\nok\nok\nok\nok\n");
  EXPECT_TRUE(refused(run({"--write", outside_, "--allow-syscall", "io_uring_setup"}, "echo ran"),
                      {"io_uring_setup"}));
}

TEST_F(Syscalls, AHostFileNeverGainsACapability) {
  write("f", "");
  const std::string script = "unshare -Ur setcap cap_net_raw+ep f && echo set";
  EXPECT_EQ(answer({"--nested", "--mode", "in-place"}, script), "");
  EXPECT_EQ(answer({"--user", "root", "--mode", "in-place"}, "setcap cap_net_raw+ep f && echo set"),
            "");
  EXPECT_EQ(host("getcap f"), "");
  EXPECT_EQ(answer({"--nested"}, "cd /tmp; touch f; " + script), "set\n");
}

}  // namespace
}  // namespace stockade::test
