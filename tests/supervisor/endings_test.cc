// Streams, signals, and the ways that a task ends.

#include <random>
#include <thread>

#include "base/json.h"
#include "tests/support/fixture.h"

namespace stockade::test {
namespace {

using Endings = Scratch;

TEST_F(Endings, ASignalAndAnExitWithTheSameCodeDiffer) {
  const Outcome signaled = run("kill -TERM $$");
  const Outcome exited = run("exit 143");
  EXPECT_EQ(signaled.code, 143);
  EXPECT_EQ(exited.code, 143);
  EXPECT_EQ(signaled.status(), "signaled");
  EXPECT_EQ(signaled.result["signal"].integer(), SIGTERM);
  EXPECT_TRUE(signaled.result["exit_code"].is_null());
  EXPECT_EQ(exited.status(), "exited");
  EXPECT_EQ(exited.result["exit_code"].integer(), 143);
  EXPECT_EQ(run("exit 125").status(), "exited");
}

TEST_F(Endings, ACommandThatCannotRunGets126Or127) {
  write("plain", "");
  EXPECT_EQ(run_words({}, {"./plain"}).code, 126);
  host("printf '#!/bin/sh\\r\\n' >windows; chmod +x windows");
  EXPECT_TRUE(contains(run_words({}, {"./windows"}).err, "CRLF"));
  const Outcome missing = run_words({"--quiet"}, {"absent\x1b[2J\xff"});
  EXPECT_EQ(missing.code, 127);
  EXPECT_EQ(missing.status(), "exited");
  EXPECT_TRUE(contains(missing.err, "absent\\x1b[2J\\xff"));
  EXPECT_FALSE(missing.result["reason_base64"].is_null());
}

TEST_F(Endings, ATimeOutEndsTheWholeTreeAndTheOutput) {
  const Outcome outcome =
      run({"--time", "2"}, "echo out; trap '' TERM; setsid sleep 999 & sleep 999");
  EXPECT_EQ(outcome.out, "out\n");
  EXPECT_EQ(outcome.code, 124);
  EXPECT_EQ(outcome.status(), "timeout");
  EXPECT_FALSE(contains(stray_processes(), "sleep"));
}

TEST_F(Endings, WhatTheCommandLeavesRunningEndsWithIt) {
  EXPECT_TRUE(printed(run("setsid sleep 999 & (sleep 999 &); echo done"), "done\n"));
  EXPECT_FALSE(contains(stray_processes(), "sleep"));
}

TEST_F(Endings, OrphansAreReaped) {
  EXPECT_TRUE(printed(run("(true &); until [ \"$(echo /proc/[0-9]* | wc -w)\" -le 5 ] && "
                          "! grep -qs zombie /proc/*/status; do sleep 0.1; done; echo clean"),
                      "clean\n"));
}

TEST_F(Endings, BytesPassUntouchedBothWays) {
  std::mt19937 random(5);
  std::string bytes(5 << 20, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  const Outcome outcome = run({"--quiet"}, "tee /dev/stderr", bytes);
  EXPECT_TRUE(outcome.out == bytes);
  EXPECT_TRUE(outcome.err == bytes);
  EXPECT_TRUE(
      printed(run_words({}, {"printf", "%s|", "", "\xff\n", "--", "[a,b]"}), "|\xff\n|--|[a,b]|"));
}

TEST_F(Endings, ALongCommandLineArrives) {
  const Words many(100'000, "\x01\x02");
  EXPECT_TRUE(printed(run_words({}, Words{"sh", "-c", "echo $#", "sh"} + many), "100000\n"));
}

TEST_F(Endings, OneFileForBothOutputsKeepsTheirOrder) {
  const std::string script = "'for i in $(seq 200); do echo o$i; echo e$i >&2; done'";
  EXPECT_EQ(host("$S --quiet -- sh -c " + script + " 2>&1"), host("sh -c " + script + " 2>&1"));
}

TEST_F(Endings, AReaderThatLeavesGivesTheTaskSigpipe) {
  Child task = start({}, "exec yes");
  task.await_output("y");
  task.close_output();
  const Outcome outcome = finish(task);
  EXPECT_EQ(outcome.code, 128 + SIGPIPE) << outcome.err;
}

TEST_F(Endings, AReaderThatStallsDoesNotDelayTheTimeOut) {
  Child task = start({"--time", "1"}, "exec yes");
  EXPECT_TRUE(eventually([&] { return try_host("grep -q timeout ../result-0.json").code == 0; }));
  EXPECT_FALSE(contains(stray_processes(), "yes"));
  const Outcome outcome = finish(task);
  EXPECT_EQ(static_cast<int64_t>(outcome.out.size()),
            outcome.result["usage"]["output_bytes"].integer());
}

TEST_F(Endings, OutputThatCannotBeWrittenIsAnError) {
  const Outcome outcome = try_host("$S -- echo lost >/dev/full");
  EXPECT_EQ(outcome.code, 125);
  EXPECT_TRUE(contains(outcome.err, "output is lost"));
}

TEST_F(Endings, AFileOnStdinKeepsWhatTheTaskDidNotRead) {
  write("lines", "a\nb\nc\n");
  EXPECT_EQ(host("{ $S -- true; $S -- sh -c 'read l; echo got $l'; cat; } <lines"),
            "got a\nb\nc\n");
}

TEST_F(Endings, ClosedStandardDescriptorsDoNoHarm) {
  EXPECT_EQ(host("$S -- sh -c 'cat; echo ok' <&- 2>&-"), "ok\n");
}

TEST_F(Endings, SignalsGoToTheTask) {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGUSR1}) {
    Child task = start(
        {},
        format("trap 'echo caught; exit 7' {}; echo ready; while :; do sleep 0.1; done", signal));
    task.await_output("ready");
    task.kill(signal);
    const Outcome outcome = finish(task);
    EXPECT_EQ(outcome.out, "ready\ncaught\n");
    EXPECT_EQ(outcome.code, 7);
  }
}

TEST_F(Endings, TheTaskStartsWithNoSignalIgnoredOrBlocked) {
  EXPECT_EQ(host("trap '' HUP CHLD; $S -- grep -E '^Sig(Blk|Ign)' /proc/self/status | cut -f2"),
            "0000000000000000\n0000000000000000\n");
}

TEST_F(Endings, ATaskOutlivesTheThreadThatStartedIt) {
  std::unique_ptr<Child> task;
  std::thread([&] {
    task = std::make_unique<Child>(start({}, "echo ready; cat; echo done"));
    task->await_output("ready");
  }).join();
  EXPECT_TRUE(printed(finish(*task), "ready\ndone\n"));
}

TEST_F(Endings, ADeadSupervisorMeansLostAndATerminatedOneCancelled) {
  for (const auto& [signal, status] :
       {std::pair{SIGKILL, "lost"}, std::pair{SIGTERM, "cancelled"}}) {
    Child task = start({}, "echo ready; sleep 999");
    task.await_output("ready");
    kill(children_of(task.pid()).at(0), signal);
    const Outcome outcome = finish(task);
    EXPECT_EQ(outcome.status(), status);
    EXPECT_EQ(outcome.code, signal == SIGKILL ? 125 : 143);
  }
}

TEST_F(Endings, TheTaskCannotFakeTheResultFile) {
  write(outside_ + "/canary", "alive");
  host(format("! $S --mode in-place --result r -- sh -c 'ln -s {}/canary r; exit 3'", outside_));
  EXPECT_EQ(parse_json(host("cat r"), "r")["exit_code"].integer(), 3);
  EXPECT_EQ(host("cat ../outside/canary"), "alive");

  const Outcome swapped =
      try_host("mkdir d; $S --mode in-place --result d/r -- sh -c 'mv d e; mkdir d; echo {} >d/r'");
  EXPECT_EQ(swapped.code, 125);
  EXPECT_TRUE(contains(swapped.err, "do not trust"));
}

}  // namespace
}  // namespace stockade::test
