// Real programs, doing what they do outside.

#include "base/text.h"
#include "tests/support/fixture.h"

namespace stockade::test {
namespace {

class Programs : public Scratch {
 protected:
  Outcome python(const std::string& source) {
    write("main.py", source);
    return run_words({"--quiet"}, {"python3", "main.py"});
  }

  static std::string chromium(const char* option) {
    return format(
        "echo '<script>document.write(6 * 7)</script>' >page.html; "
        "chromium --headless {} --disable-gpu --dump-dom file://$PWD/page.html",
        option);
  }
};
using RootPrograms = Programs;

TEST_F(Programs, PythonPoolsThreadsAndTerminalsWork) {
  const std::string shared_before = host("ls -A /dev/shm");
  EXPECT_TRUE(printed(python(R"(
import asyncio, multiprocessing, os, pwd, time
with multiprocessing.Pool(2) as pool:
    print(pool.map(abs, [-1, -2]))
asyncio.run(asyncio.to_thread(time.sleep, 1))
open("/dev/shm/canary", "w").close()
print(os.ttyname(os.openpty()[1]), pwd.getpwuid(os.getuid()).pw_dir == os.environ["HOME"])
)"),
                      "[1, 2]\n/dev/pts/0 True\n"));
  EXPECT_EQ(host("ls -A /dev/shm"), shared_before);
}

TEST_F(Programs, NodeSeesLoopbackListensAndSpawnsWithNoDenial) {
  const Outcome outcome = run_words({}, {"node", "-e", R"(
console.log(Object.keys(require('os').networkInterfaces()).join());
const server = require('net').createServer().listen('/tmp/a.sock', () => {
  require('child_process').execFileSync('true');
  server.close(() => console.log('done'));
});)"});
  EXPECT_TRUE(printed(outcome, "lo\ndone\n"));
  EXPECT_FALSE(contains(outcome.err, "denied"));
}

TEST_F(Programs, NoLimitIsLowerThanTheCallers) {
  EXPECT_TRUE(printed(run_words({}, {"bash", "-c", "ulimit -a"}), host("bash -c 'ulimit -a'")));
  EXPECT_TRUE(printed(python("files = [open(f'/tmp/{n}', 'wb') for n in range(1000)]\n"
                             "print(files[0].write(bytes(100_000_000)))\n"),
                      "100000000\n"));
}

TEST_F(Programs, GdbDebugsItsChildAndCannotAttachToInit) {
  write("a.c", "int answer(void) { return 42; }\nint main(void) { return answer(); }\n");
  EXPECT_TRUE(contains(run("cc -g a.c && gdb -batch -ex 'break answer' -ex run ./a.out").all(),
                       "Breakpoint 1, answer"));
  EXPECT_TRUE(contains(run("gdb -batch -p 1").all(), "Operation not permitted"));
}

TEST_F(Programs, ChromiumRendersWithAndWithoutItsOwnSandbox) {
  EXPECT_TRUE(contains(run(chromium("--no-sandbox")).all(), ">42"));
  EXPECT_TRUE(contains(run({"--nested"}, chromium("")).all(), ">42"));
}

TEST_F(Programs, BubblewrapWorksOnlyWithNested) {
  write(outside_ + "/canary", "");
  const std::string script = format(
      "bwrap --unshare-all --ro-bind / / --proc /proc --dev /dev sh -c '! test -e {} && echo in'",
      outside_);
  EXPECT_TRUE(printed(run({"--nested"}, script), "in\n"));
  EXPECT_TRUE(printed(run({"--nested", "--user", "root"}, script), "in\n"));
  const Outcome denied = run(script);
  EXPECT_NE(denied.code, 0);
  EXPECT_TRUE(contains(denied.err, "cure: --nested"));
}

TEST_F(Programs, ToolchainsShowsProgramsAndNoToken) {
  host(
      "cd; mkdir -p .cargo/bin .nvm/versions/node/v1/etc; printf '#!/bin/sh\\necho built' "
      ">.cargo/bin/tool; "
      "chmod +x .cargo/bin/tool; for f in .cargo/credentials.toml .npmrc "
      ".nvm/versions/node/v1/etc/npmrc; "
      "do echo dummy-token >$f; done");
  environment_[0] = format("PATH={}/.cargo/bin:/usr/bin:/bin", home_);
  const Outcome missing = run_words({}, {"tool"});
  EXPECT_EQ(missing.code, 127);
  EXPECT_TRUE(contains(missing.err, "--policy toolchains"));
  EXPECT_TRUE(printed(run_words({"--policy", "toolchains"}, {"tool"}), "built\n"));
  EXPECT_TRUE(printed(
      run({"--policy", "toolchains"}, "ls ~/.nvm/versions/node; ! grep -r dummy-token ~"), "v1\n"));
}

TEST_F(RootPrograms, AJvmSizesItselfToTheBudgets) {
  write("Sizes.java", R"(
class Sizes {
  public static void main(String[] arguments) {
    Runtime runtime = Runtime.getRuntime();
    System.out.println(runtime.availableProcessors() + " " + (runtime.maxMemory() <= 256 << 20));
  }
})");
  EXPECT_TRUE(printed(run({"--cpus", "1", "--memory", "512M"},
                          "ls -d /sys/devices/system/cpu/cpu0; java Sizes.java"),
                      "/sys/devices/system/cpu/cpu0\n1 true\n"));
  EXPECT_EQ(run({"--memory", "256M"}, "java -version").code, 0);
}

TEST_F(RootPrograms, ARealProjectIsClonedCompiledAndTested) {
  host(
      "cd ../outside; cp -r /usr/src/googletest/googletest origin; cd origin; git init -q; git add "
      ".; "
      "git -c user.name=test -c user.email=test@example.org commit -qm import");
  write("Makefile",
        "CXXFLAGS = -Iclone -Iclone/include\nVPATH = clone/src clone/samples\n"
        "sample: gtest-all.o gtest_main.o sample1.o sample1_unittest.o\n\t$(CXX) -o $@ $^\n");
  const Outcome outcome = run({"--read", outside_ + "/origin:/origin"},
                              "git clone -q /origin clone && make -sj2 && ./sample");
  EXPECT_TRUE(contains(outcome.all(), "[  PASSED  ] 6 tests"));
  EXPECT_EQ(outcome.result["denied"].items().size(), 0U) << outcome;
  EXPECT_EQ(host("ls"), "Makefile\n");
}

TEST_F(Programs, MessageQueuesWorkAndAreTheTasksOwn) {
  const std::string script = R"sh(ls /dev/mqueue; python3 -c "if 1:
    import ctypes, os
    assert ctypes.CDLL(None).mq_open(b'/q', os.O_CREAT | os.O_RDWR, 0o600, None) >= 0"; ls /dev/mqueue)sh";
  for (int round = 0; round < 2; ++round) EXPECT_TRUE(printed(run(script), "q\n"));
}

}  // namespace
}  // namespace stockade::test
