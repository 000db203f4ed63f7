// A task uses up only as much of its caller's stdin as it reads. The oracle is the same script with
// no sandbox.

#include <unistd.h>

#include <random>

#include "tests/support/fixture.h"

namespace stockade::test {
namespace {

// Runs its arguments with stdin of the kind that the first names, holding the file ../input, and
// then prints the size and digest of the rest.
constexpr const char* kFeeder = R"(
import hashlib, os, socket, subprocess, sys, threading
kind, *command = sys.argv[1:]
data = open("../input", "rb").read()
if kind == "file":
    source = os.open("../input", os.O_RDONLY)
else:
    if kind == "socket":
        source, sink = (end.detach() for end in socket.socketpair())
    elif kind == "fifo":
        os.mkfifo("../fifo")
        source = os.open("../fifo", os.O_RDONLY | os.O_NONBLOCK)
        sink = os.open("../fifo", os.O_WRONLY)
        os.set_blocking(source, True)
        os.unlink("../fifo")
    else:
        source, sink = os.pipe()
    def feed():
        with open(sink, "wb") as file: file.write(data)
    threading.Thread(target=feed, daemon=True).start()
subprocess.run(command, stdin=source, check=True)
rest = open(source, "rb").read()
print(len(rest), hashlib.sha256(rest).hexdigest())
)";

class Input : public Scratch {
 protected:
  void SetUp() override {
    write("../feed.py", kFeeder);
    host("seq 200000 >../input");
  }

  std::string fed(const std::string& kind, const std::string& command) const {
    return host(format("python3 ../feed.py {} {}", kind, command));
  }
};

TEST_F(Input, ALoopThatReadsLinesGetsThemAll) {
  EXPECT_EQ(host("seq 5 | while read x; do $S -- echo $x; done"), "1\n2\n3\n4\n5\n");
  const std::string id = detach({});
  EXPECT_EQ(host(format("seq 4 | while read x; do {} exec {} -- sh -c 'read y; echo $0$y' $x; done",
                        world().stockade(), id)),
            "12\n34\n");
  stockade({"cancel", id});
}

TEST_F(Input, AFifoThatIsOpenBothWaysIsOnlyRead) {
  EXPECT_EQ(host("mkfifo ../in; exec 3<>../in; seq 3 >&3; $S -- sh -c 'read x' <&3; echo 4 >&3; "
                 "head -3 <&3"),
            "2\n3\n4\n");
}

TEST_F(Input, EveryKindOfStdinKeepsExactlyWhatWasNotRead) {
  std::mt19937 random(17);
  for (const char* kind : {"pipe", "fifo", "socket", "file"}) {
    for (const size_t block : {size_t{1}, size_t{4096}, 1 + (random() % 100'000)}) {
      const std::string command =
          format("sh -c 'read x; echo $x; dd bs={} count={} iflag=fullblock status=none | cksum'",
                 block, 1 + (random() % 9));
      EXPECT_EQ(fed(kind, "$S -- " + command), fed(kind, command)) << kind << command;
    }
    EXPECT_EQ(fed(kind, "$S -- cksum"), fed(kind, "cksum")) << kind;
  }
}

TEST_F(Input, ATaskThatResizesOrFillsItsStdinTakesNoMore) {
  write("odd.py", R"(if 1:
    import fcntl, os
    os.read(0, 2)
    fcntl.fcntl(0, fcntl.F_SETPIPE_SZ, 1 << 20)
    print(os.read(0, 2)))");
  EXPECT_EQ(fed("pipe", "$S -- python3 odd.py"), fed("pipe", "python3 odd.py"));
  EXPECT_EQ(host("seq 3 | { $S -- sh -c 'timeout 1 yes >/dev/stdin; true'; cat; }"), "1\n2\n3\n");
}

TEST_F(Input, AnAttachAndATerminalLeaveTheRestToo) {
  const std::string expected = fed("pipe", "sh -c 'read x; read y; echo $x$y'");
  for (const char* kind : {"pipe", "socket", "file"}) {
    const std::string id = detach({}, "read x; read y; echo $x$y");
    EXPECT_EQ(fed(kind, format("{} attach {}", world().stockade(), id)), expected) << kind;
  }
  const std::string counting = detach({}, "cksum");
  EXPECT_EQ(fed("pipe", format("{} attach {}", world().stockade(), counting)),
            fed("pipe", "cksum"));
  const std::string idle = detach({});
  EXPECT_EQ(host(format("seq 4 | {{ {} exec -t {} -- sh -c 'read x; read y' >/dev/null; cat; }}",
                        world().stockade(), idle)),
            "3\n4\n");
  stockade({"cancel", idle});
}

TEST_F(Input, AnAttachThatIsInterruptedLeavesWhatWasNotRead) {
  const std::string id = detach({}, "read x; echo $x; sleep 99");
  EXPECT_EQ(host(format("mkfifo ../out; seq 3 | {{ exec 3<&0; {} attach {} <&3 >../out & "
                        "head -1 ../out; kill $!; wait; cat; }}",
                        world().stockade(), id)),
            "1\n2\n3\n");
  stockade({"cancel", "--grace", "0ms", id});
}

TEST_F(Input, ADialogueGoesOnAndTheTaskNeverHoldsTheCallersPipe) {
  EXPECT_EQ(host(R"sh(mkfifo ../replies
    { exec 3<../replies; for i in 1 2 3; do echo $i; read x <&3; echo $x >>../got; done; } |
      $S -- sh -c 'while read x; do echo got $x; done' >../replies; cat ../got)sh"),
            "got 1\ngot 2\ngot 3\n");
  EXPECT_EQ(host("echo | { readlink /proc/self/fd/0; $S -- readlink /proc/self/fd/0; } | uniq | "
                 "wc -l"),
            "2\n");
}

TEST_F(Input, BytesThatAnotherReaderTakesMeanwhileCostTheTaskNone) {
  EXPECT_TRUE(contains(host(R"sh(mkfifo ../in; exec 3<>../in; echo 1 >&3
    $S --mode in-place -- sh -c 'touch ready; until test -e go; do sleep 0.05; done; head -2' <&3 &
    until test -e ready; do sleep 0.05; done; sleep 0.5
    read x <&3; printf '2\n3\n' >&3; touch go; wait)sh"),
                       "2\n"));
}

TEST_F(Input, TheClientSleepsWhileInputWaitsUnread) {
  Child task(
      launch({"bash", "-c", "exec $S -- sh -c 'read x; echo ready; sleep 99' < <(seq 99999)"}));
  task.await_output("ready");
  const auto wakings = [&] {
    return status_field(task.pid(), "voluntary_ctxt_switches") +
           status_field(task.pid(), "nonvoluntary_ctxt_switches");
  };
  EXPECT_TRUE(eventually([&] {
    const std::string before = wakings();
    usleep(500'000);
    return wakings() == before && status_field(task.pid(), "State").starts_with('S');
  }));
  task.kill(SIGTERM);
  task.finish();
}

using Durations = Scratch;

TEST_F(Durations, AnExecsTimeIsReadAlikeOnTheCommandLineAndTheControlSocket) {
  write("../times.py", R"(if 1:
    import subprocess, sys, stockade
    box = stockade.Sandbox(confinement="auto")
    for time, command in [("1s", "sleep 99"), ("0.01m", "sleep 99"), (0.5, "sleep 99"), ("60", "sleep 0.2"),
                          ("1m5ms", "sleep 0.2"), ("none", "true"), ("soon", "true"), ("0", "true"), ("-1", "true")]:
      try: code = box.exec(command, time=time).returncode
      except stockade.Refused: code = 125
      words = ["stockade", "exec", f"--time={time}", box.id, "--", *command.split()]
      print(code, subprocess.run(words).returncode, end=", ")
    box.close())");
  EXPECT_EQ(host(format("PATH={}:$PATH PYTHONPATH={}/sdk python3 -B ../times.py", world().programs,
                        world().sources)),
            "124 124, 124 124, 124 124, 0 0, 0 0, 0 0, 125 125, 125 125, 125 125, ");
}

TEST_F(Durations, AGracePeriodMayBeZeroInAnyUnitButNotWithoutEnd) {
  const std::string id = detach({});
  for (const char* grace : {"none", "0x"})
    EXPECT_TRUE(refused(stockade({"cancel", "--grace", grace, id}), {"--grace"}));
  EXPECT_EQ(report({"show", id})["status"].text(), "running");
  EXPECT_EQ(stockade({"cancel", "--grace", "0.0m", id}).code, 0);
}

}  // namespace
}  // namespace stockade::test
