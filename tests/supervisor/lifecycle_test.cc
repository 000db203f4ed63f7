// Detached tasks, and the commands that find, watch, enter and stop them.

#include "base/json.h"
#include "base/os/tree.h"
#include "base/text.h"
#include "tests/support/fixture.h"

namespace stockade::test {
namespace {

class Lifecycle : public Scratch {
 protected:
  Outcome exec(const std::string& id, const Words& flags, const std::string& script,
               std::string_view input = {}) const {
    return Child(launch(Words{world().stockade(), "exec"} + flags +
                        Words{id, "--", "sh", "-c", script}))
        .finish(input);
  }
  size_t listed(const Words& flags) const {
    return report(Words{"ps"} + flags)["tasks"].items().size();
  }
  void await_log(const std::string& id, const std::string& text) const {
    ASSERT_TRUE(eventually([&] { return contains(stockade({"logs", id}).out, text); }));
  }
};
using RootLifecycle = Lifecycle;

TEST_F(Lifecycle, ADetachedTaskOutlivesItsCallerAndIsFoundEveryWay) {
  const std::string id = detach({"--name", "one", "--label", "team=a"},
                                "echo out; echo err >&2; read line; echo got $line; exit 3");
  for (const std::string& name : Words{id, id.substr(0, 4), "one", "last"}) {
    EXPECT_EQ(report({"show", name})["id"].text(), id);
  }
  EXPECT_EQ(report({"show", id})["status"].text(), "running");
  EXPECT_TRUE(contains(stockade({"ps"}).out, "one"));
  EXPECT_EQ(listed({"--label", "team=a"}), 1U);
  EXPECT_EQ(listed({"--label", "team=b"}), 0U);
  EXPECT_TRUE(refused(run({"--name", "one"}, "echo ran"), {id}));

  Child killed(launch({world().stockade(), "attach", id}));
  killed.await_output("out");
  killed.kill(SIGKILL);
  killed.finish();
  Child follower(launch({world().stockade(), "logs", "-f", id}));
  const Outcome attached = Child(launch({world().stockade(), "attach", id})).finish("this\n");
  EXPECT_EQ(attached.code, 3);
  EXPECT_EQ(attached.out, "out\ngot this\n");
  EXPECT_TRUE(printed(follower.finish(), "out\ngot this\n"));
  EXPECT_EQ(stockade({"wait", id}).code, 3);
  EXPECT_EQ(stockade({"logs", id}).err, "err\n");
  EXPECT_EQ(listed({}), 0U);
  EXPECT_EQ(listed({"-a"}), 1U);
}

TEST_F(Lifecycle, AnUnknownOrAmbiguousIdListsTheCandidates) {
  std::map<char, std::string> by_initial;
  for (;;) {  // By the seventeenth, two must begin alike.
    const std::string id = run("true").result["id"].text();
    EXPECT_TRUE(refused(stockade({"show", "absent"}), {id}));
    if (by_initial.emplace(id[0], id).second) continue;
    EXPECT_TRUE(refused(stockade({"show", id.substr(0, 1)}), {id, by_initial[id[0]]}));
    break;
  }
  EXPECT_TRUE(refused(stockade({"show", "../tasks"}), {"no task"}));
}

TEST_F(Lifecycle, BadOptionsAreRefusedAndLeaveNoTask) {
  for (const Words& flags : std::vector<Words>{{"--name", "a/b"},
                                               {"--name", "last"},
                                               {"--label", "plain"},
                                               {"--key", ""},
                                               {"--check", " "},
                                               {"--volume", "../x:/v"},
                                               {"--volume", "v"},
                                               {"--cwd", "absent"}}) {
    EXPECT_TRUE(refused(run(flags, "echo ran"), {})) << join(flags, " ");
  }
  EXPECT_EQ(listed({"-a"}), 0U);
}

TEST_F(Lifecycle, CancelGivesAGracePeriodAndReturnsWhenAllIsReleased) {
  const std::string polite =
      detach({"--label", "x=1"}, "trap 'echo bye; exit 0' TERM; echo ready; sleep 999 & wait");
  const std::string deaf =
      detach({"--label", "x=1"}, "trap '' TERM; echo ready; setsid sleep 999 & sleep 999");
  const std::string idle = detach({"--label", "x=1"});
  await_log(polite, "ready");
  await_log(deaf, "ready");
  EXPECT_EQ(stockade({"cancel", "--grace", "1", "--label", "x=1"}).code, 0);
  EXPECT_EQ(stray_resources(), "");
  EXPECT_FALSE(contains(stray_processes(), "sleep"));
  for (const std::string& id : {polite, deaf, idle}) EXPECT_EQ(stockade({"wait", id}).code, 143);
  EXPECT_EQ(stockade({"logs", polite}).out, "ready\nbye\n");
  EXPECT_EQ(report({"show", deaf})["signal"].integer(), SIGKILL);
}

TEST_F(Lifecycle, AReaderThatStallsDoesNotDelayCancellation) {
  Child task = start({"--name", "loud"}, "exec yes");
  task.await_output("y");
  EXPECT_EQ(stockade({"cancel", "loud"}).code, 0);
  EXPECT_EQ(stockade({"verify", "loud"}).code, 0);
  EXPECT_EQ(finish(task).code, 143);
}

TEST_F(Lifecycle, ExecSharesTheTaskAndIsConfinedAsItIs) {
  const std::string probe =
      "readlink /proc/self/ns/*; cat /proc/self/cgroup; grep -E '^(Uid|Cap|NoNew|Seccomp)' "
      "/proc/self/status; ls /proc/self/fd";
  const std::string id = detach({}, probe + "; echo ready; sleep 999");
  await_log(id, "ready");
  EXPECT_TRUE(printed(exec(id, {}, probe + "; echo ready"), stockade({"logs", id}).out));
  EXPECT_TRUE(contains(exec(id, {}, "unshare -U true").err, "cure: --nested"));

  environment_.emplace_back("PASSED=yes");
  EXPECT_EQ(exec(id, {}, "mkdir d; cat >d/f; exit 4", "bytes").code, 4);
  EXPECT_TRUE(
      printed(exec(id, {"--cwd", "d", "--env", "A=1", "--env", "PASSED"}, "cat f; echo $A$PASSED"),
              "bytes1yes\n"));
  EXPECT_TRUE(printed(exec(id, {"--tty"}, "test -t 0 && tty"), "/dev/pts/0\r\n"));
  EXPECT_TRUE(refused(exec(id, {"--cwd", "absent"}, "echo ran"), {"absent"}));
  EXPECT_TRUE(refused(exec(id, {"--time", "soon"}, "echo ran"), {"--time"}));
  EXPECT_EQ(stockade({"exec", id, "--", "absent"}).code, 127);
  stockade({"cancel", id});
  EXPECT_TRUE(refused(exec(id, {}, "echo ran"), {"not running"}));
}

TEST_F(Lifecycle, AnExecThatTimesOutLosesItsTreeAndNothingElse) {
  const std::string id = detach({});
  EXPECT_TRUE(printed(
      exec(id, {}, "(while echo serving; do sleep 0.05; echo >>beats; done) >&2 & echo started"),
      "started\n"));
  const Outcome outcome = exec(id, {"--time", "1", "--result", "../r"},
                               "(setsid tail -f /dev/null &); while :; do :; done");
  EXPECT_EQ(outcome.code, 124) << outcome;
  EXPECT_EQ(parse_json(host("cat ../r"), "r")["status"].text(), "timeout");
  EXPECT_FALSE(contains(stray_processes(), "tail"));
  EXPECT_TRUE(printed(
      exec(id, {"--time", "20"}, "rm beats; until test -e beats; do sleep 0.05; done; echo alive"),
      "alive\n"));

  Child abandoned(
      launch({world().stockade(), "exec", id, "--", "sh", "-c", "echo ready; tail -f /dev/null"}));
  abandoned.await_output("ready");
  abandoned.kill(SIGKILL);
  abandoned.finish();
  EXPECT_TRUE(eventually([] { return !contains(stray_processes(), "tail"); }));
  for (const auto& [signal, code] : {std::pair{"KILL", 125}, {"STOP", 124}}) {
    const std::string script =
        format("(setsid tail -f /dev/null &); kill -{} $PPID; tail -f /dev/null", signal);
    EXPECT_EQ(exec(id, {"--time", "3"}, script).code, code);
    EXPECT_FALSE(contains(stray_processes(), "tail"));
    EXPECT_TRUE(printed(
        exec(id, {"--time", "20"}, "rm beats; until test -e beats; do sleep 0.05; done"), ""));
  }

  Child cut_off(launch(
      {world().stockade(), "exec", id, "--", "sh", "-c", "trap '' TERM; echo ready; sleep 999"}));
  cut_off.await_output("ready");
  stockade({"cancel", "--grace", "0", id});
  EXPECT_EQ(cut_off.finish().code, 143);
}

TEST_F(RootLifecycle, ExecCanBeAnotherUser) {
  const std::string id = detach({"--memory", "64M"});
  const std::string probe =
      "readlink /proc/self/ns/*; cat /proc/self/cgroup; ls /proc/self/fd /; grep -E "
      "'^(NoNew|Seccomp)' /proc/self/status";
  EXPECT_TRUE(printed(exec(id, {"--user", "root"}, probe), exec(id, {}, probe).out));
  EXPECT_TRUE(printed(exec(id, {"--user", "root"}, "id -u; grep CapBnd /proc/self/status"),
                      "0\nCapBnd:\t00000000000000eb\n"));
  EXPECT_EQ(exec(id, {"--user", "root", "--time", "1"}, "sleep 999").code, 124);
  exec(id, {"--user", "root"}, "dd if=/dev/zero of=/dev/null bs=200M count=1");
  EXPECT_EQ(stockade({"wait", id}).code, 137);
}

TEST_F(Lifecycle, CpCopiesBothWaysAndFollowsNoLink) {
  write(outside_ + "/canary", "outside");
  write("old", "lower");
  const std::string id = detach({});
  host("mkdir -p ../in/sub; echo in >../in/sub/f; chmod 4750 ../in/sub/f; ln -s sub/f ../in/l");
  EXPECT_EQ(stockade({"cp", "../in", id + ":."}).code, 0);
  EXPECT_TRUE(printed(exec(id, {},
                           format("cat in/l; stat -c %a in/sub/f; echo more >>in/l; ln -s {} way; "
                                  "mkfifo in/pipe; echo home >~/h",
                                  outside_)),
                      "in\n750\n"));
  EXPECT_TRUE(refused(stockade({"cp", "old", id + ":way/planted"}), {"link"}));
  for (const char* when : {"live", "ended"}) {
    const std::string out = format("../{}", when);
    EXPECT_EQ(stockade({"cp", id + ":" + workspace_, out}).code, 0) << when;
    EXPECT_EQ(stockade({"cp", id + ":~/h", out}).code, 0);
    EXPECT_EQ(host(format("cd {}; cat in/l h old; test -L way; test ! -e in/pipe", out)),
              "in\nmore\nhome\nlower");
    EXPECT_TRUE(refused(stockade({"cp", id + ":way/canary", out}), {"link"}));
    EXPECT_TRUE(refused(stockade({"cp", id + ":in/pipe", out}), {"pipe"}));
    stockade({"cancel", id});
  }
  EXPECT_TRUE(refused(stockade({"cp", "old", id + ":new"}), {"not running"}));
  EXPECT_EQ(host("ls . ../outside"), ".:\nold\n\n../outside:\ncanary\n");
}

TEST_F(Lifecycle, EightRunsWithOneKeyMakeOneTask) {
  std::vector<Child> runs;
  runs.reserve(8);
  const std::string script = "echo ran >>log; echo out; exit 5";
  const Words flags = {"--key", "k", "--mode", "in-place"};
  for (int i = 0; i < 8; ++i) runs.push_back(start(flags, script));
  std::set<std::string> ids;
  for (Child& child : runs) {
    const Outcome outcome = finish(child);
    EXPECT_EQ(outcome.code, 5) << outcome;
    EXPECT_EQ(outcome.out, "out\n");
    ids.insert(outcome.result["id"].text());
  }
  EXPECT_EQ(ids, std::set{detach(flags, script)});
  EXPECT_EQ(host("cat log"), "ran\n");
  EXPECT_TRUE(refused(run(flags, "echo other"), {"another request"}));
}

TEST_F(Lifecycle, ATaskWhoseSupervisorDiedOrWhoseHostWentDownIsLost) {
  for (const bool loses_claim : {false, true}) {
    Child task = start({"--name", "n"}, "echo work >f; echo ready; sleep 999");
    task.await_output("ready");
    const pid_t supervisor = children_of(task.pid()).at(0);
    task.kill(SIGSTOP);
    kill(supervisor, SIGKILL);
    task.kill(SIGKILL);
    task.finish();
    ASSERT_TRUE(eventually([] { return stray_processes().empty(); }));
    // A crash takes the cgroups, and may take any file that was not synced.
    if (loses_claim)
      host(
          "cd ../state; for c in $(cat live/*); do rmdir $c/task 2>/dev/null || true; rmdir $c || "
          "true; done; rm live/* ");
    EXPECT_EQ(report({"show", "n"})["status"].text(), "lost");
    EXPECT_EQ(stockade({"wait", "n"}).code, 125);
    EXPECT_TRUE(contains(stockade({"verify", "n"}).err, "incomplete"));
    EXPECT_TRUE(printed(stockade({"diff", "n"}), "added     f\n"));
  }
}

TEST_F(Lifecycle, RmAndGcSayWhenTheyDropChangesAndSpareTheLiving) {
  const std::string live = detach({});
  const std::string changed = run("mkdir -p a/b; chmod 0 a/b a").result["id"].text();
  const std::string plain = run("true").result["id"].text();
  EXPECT_EQ(stockade({"rm", live}).code, 1);
  EXPECT_TRUE(printed(stockade({"gc"}), ""));
  const Outcome unforced = stockade({"gc", "--age", "0"});
  EXPECT_TRUE(printed(unforced, plain + "\n"));
  EXPECT_TRUE(contains(unforced.err, changed));
  const Outcome collected = stockade({"gc", "--age", "0", "--force"});
  EXPECT_EQ(collected.out, changed + "\n");
  EXPECT_TRUE(
      collected.err.ends_with(format("stockade: removed with unapplied changes: {}\n", changed)))
      << collected;
  EXPECT_EQ(report({"show", "last"})["id"].text(), live);
  EXPECT_EQ(stockade({"rm", "--force", live}).code, 0);
  EXPECT_EQ(host("ls ../state/tasks"), "");
}

TEST_F(Lifecycle, LastIsThisProjectsNewestTask) {
  host("mkdir sub ../two ../two-more");
  const std::string older = run("touch older").result["id"].text();
  const std::string one = run("touch one").result["id"].text();
  EXPECT_EQ(stockade({"checkpoint", older}).code, 0);
  directory_ = outside_;
  const std::string two = run({"--workspace", base_ + "/two"}, "touch two").result["id"].text();
  const auto last_in = [&](const std::string& directory) {
    directory_ = directory;
    return report({"show", "last"})["id"].text();
  };
  EXPECT_EQ(last_in(outside_), two);
  EXPECT_EQ(last_in(base_ + "/two"), two);
  EXPECT_EQ(last_in(workspace_ + "/sub"), one);
  EXPECT_EQ(stockade({"apply", "last"}).code, 0);
  EXPECT_EQ(host("cd ..; ls . ../two"), ".:\none\nsub\n\n../two:\n");

  directory_ = base_ + "/two-more";
  for (const char* subcommand :
       {"show", "logs", "wait", "diff", "audit", "verify", "export", "learn"})
    EXPECT_EQ(stockade({subcommand, "last"}).code, 0) << subcommand;
  for (const Words& words : std::vector<Words>{{"apply", "last"},
                                               {"rm", "last"},
                                               {"cancel", "last"},
                                               {"attach", "last"},
                                               {"checkpoint", "last"},
                                               {"cp", "last:two", "."},
                                               {"send", "last", "hello"},
                                               {"revoke", "last", "example.org"},
                                               {"image", "commit", "last", "name"},
                                               {"exec", "last", "--", "true"},
                                               {"fork", "last"},
                                               {"resume", "last"}})
    EXPECT_TRUE(refused(stockade(words), {"no task was started from", two})) << words[0];

  directory_ = base_ + "/odd \"\xff\xc3\xa9";
  make_directories(directory_, 0755);
  const std::string odd = detach({"--mode", "none"}, "true");
  const std::string odd_directory = std::exchange(directory_, outside_);
  run("true");
  EXPECT_EQ(last_in(odd_directory), odd);

  directory_ = workspace_;
  EXPECT_TRUE(printed(stockade({"rm", "last"}), one + "\n"));
  EXPECT_EQ(last_in(workspace_), older);
}

TEST_F(Lifecycle, AStoppedSupervisorIsNamedAndHoldsUpNoOtherTask) {
  Child stuck = start({"--name", "stuck"}, "echo ready; sleep 999");
  stuck.await_output("ready");
  const pid_t supervisor = children_of(stuck.pid()).at(0);
  const std::string other = detach({});
  kill(supervisor, SIGSTOP);
  std::vector<Child> commands;
  for (const Words& words : std::vector<Words>{{"cancel", "stuck", other},
                                               {"diff", "stuck"},
                                               {"fork", "stuck"},
                                               {"cp", "stuck:f", "."},
                                               {"exec", "stuck", "--", "true"},
                                               {"rm", "--force", "stuck"}})
    commands.emplace_back(launch(Words{world().stockade()} + words));
  EXPECT_TRUE(printed(run("echo ran"), "ran\n"));
  for (Child& command : commands) {
    const Outcome outcome = command.finish();
    EXPECT_NE(outcome.code, 0);
    EXPECT_TRUE(contains(outcome.err, format("kill -CONT {}", supervisor)));
  }
  EXPECT_EQ(report({"show", other})["status"].text(), "cancelled");
  kill(supervisor, SIGCONT);
  EXPECT_EQ(stockade({"cancel", "stuck"}).code, 0);
  EXPECT_EQ(finish(stuck).status(), "cancelled");
}

TEST_F(Lifecycle, ACommandGivesUpOnAnIdleHolderOfALockAndNamesIt) {
  const std::string read = run("head -c 1M /dev/zero >&2").result["id"].text();
  const std::string unsealed = run("true").result["id"].text();
  Child paged(launch({world().stockade(), "export", read}));
  paged.await_output("export");
  host("true");  // Both tasks are sealed now.
  Child sealer(launch({"flock", "-F", format("{}/live/{}", state_, unsealed), "sh", "-c",
                       "echo held; exec sleep 999"}));
  sealer.await_output("held");
  Child show(launch({world().stockade(), "show", unsealed}));
  EXPECT_TRUE(refused(stockade({"resume", read, "--", "true"}),
                      {format("process {} (stockade export)", paged.pid()), "pager"}));
  EXPECT_TRUE(refused(show.finish(), {"to be sealed", format("process {} ", sealer.pid())}));
  sealer.kill(SIGKILL);
  sealer.finish();
  EXPECT_EQ(paged.finish().code, 0);
  EXPECT_EQ(stockade({"resume", read, "--", "true"}).code, 0);
}

TEST_F(Lifecycle, ADamagedClaimHoldsUpNothing) {
  const std::string id = run("touch f").result["id"].text();
  for (const char* damage : {"mkdir", "mkfifo", "ln -s nowhere", "head -c 17M /dev/zero >"}) {
    host(format("{} ../state/live/{}", damage, id));
    EXPECT_TRUE(printed(stockade({"diff", id}), "added     f\n")) << damage;
    EXPECT_EQ(host("ls ../state/live"), "") << damage;
  }
}

TEST_F(Lifecycle, ATiedTaskEndsWithThatProcess) {
  Child holder(launch({"sleep", "600"}));
  const std::string id = detach({"--tie", std::to_string(holder.pid())});
  EXPECT_TRUE(printed(stockade({"exec", id, "--", "echo", "live"}), "live\n"));
  holder.kill(SIGKILL);
  holder.finish();
  EXPECT_EQ(stockade({"wait", id}).code, 143);
  EXPECT_TRUE(refused(run({"--tie", std::to_string(holder.pid())}, "true"), {"tie the task"}));
}

}  // namespace
}  // namespace stockade::test
