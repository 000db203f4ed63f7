// Promise 5. The Cgroups suite needs a cgroup; the others run without.

#include <fstream>

#include "base/error.h"
#include "base/json.h"
#include "tests/support/fixture.h"

namespace stockade::test {
namespace {

using Budgets = Scratch;
using Cgroups = Scratch;
using NoCgroups = Scratch;

testing::AssertionResult ran_out_of(const Outcome& outcome, const std::string& limit) {
  if (outcome.code == 137 && outcome.status() == "limit" &&
      outcome.result["limit"].text() == limit) {
    return contains(outcome.err, "ran out of " + limit);
  }
  return testing::AssertionFailure() << outcome;
}

int64_t used(const Outcome& outcome, const char* what) {
  return outcome.result["usage"][what].integer();
}

TEST_F(Budgets, OutputCountsBothStreamsToTheByte) {
  const std::string script = "head -c 600 /dev/zero; head -c 424 /dev/zero >&2";
  EXPECT_EQ(run({"--output", "1K"}, script).code, 0);
  EXPECT_TRUE(ran_out_of(run({"--output", "1023"}, script), "output"));
  const Outcome flood = run({"--output", "100000"}, "yes | head -c 50000000");
  EXPECT_TRUE(ran_out_of(flood, "output"));
  EXPECT_EQ(flood.out.size(), 100000U);
}

TEST_F(Budgets, TimeEndsATaskThatIsStoppedOrFloodsTheSupervisor) {
  EXPECT_EQ(run({"--time", "500ms"}, "kill -STOP $$").status(), "timeout");
  EXPECT_EQ(run({"--time", "500ms"}, "perl -e 'syscall 1000 for 1..1e8'").status(), "timeout");
  EXPECT_EQ(run({"--time", "none"}, "sleep 0.6").code, 0);
}

TEST_F(Cgroups, MemoryEndsTheTaskAndAPlainKillIsNotMistakenForIt) {
  const Outcome exceeded = run(with_probe({"--memory", "32M"}), "/probe allocate 96; sleep 99");
  EXPECT_TRUE(ran_out_of(exceeded, "memory"));
  EXPECT_GT(used(exceeded, "peak_memory_bytes"), 24 << 20);
  EXPECT_TRUE(printed(run(with_probe({"--memory", "160M"}), "/probe allocate 96"), "ok\n"));

  const Outcome killed = run({"--memory", "32M"}, "kill -KILL $$");
  EXPECT_EQ(killed.status(), "signaled");
  EXPECT_TRUE(killed.result["limit"].is_null());
}

TEST_F(Cgroups, ATaskCannotHideRunningOutBehindExitZero) {
  EXPECT_TRUE(
      ran_out_of(run(with_probe({"--memory", "32M"}), "/probe allocate 96; exit 0"), "memory"));
}

TEST_F(Cgroups, SharedMemoryCounts) {
  EXPECT_TRUE(ran_out_of(run({"--memory", "32M"}, "head -c 96M /dev/zero >/dev/shm/f; sleep 99"),
                         "memory"));
}

TEST_F(Cgroups, WithKillProcessTheTaskGoesOn) {
  const Words flags = with_probe({"--memory", "32M", "--on-memory", "kill-process"});
  const Outcome outcome = run(flags, "/probe allocate 96; echo $?");
  EXPECT_TRUE(printed(outcome, "137\n"));
  EXPECT_EQ(denial_of(outcome, "memory")["count"].integer(), 1);
  EXPECT_TRUE(ran_out_of(run(flags, "exec /probe allocate 96"), "memory"));
}

TEST_F(Cgroups, AddressSpaceAndFileCacheAreNotMemory) {
  EXPECT_TRUE(printed(run(with_probe({"--memory", "256M"}), "/probe reserve 8"), "ok\n"));
  EXPECT_EQ(run({"--memory", "64M"}, "head -c 100M /dev/zero >big").code, 0);
}

TEST_F(Cgroups, ProcessesAreCountedExactlyAndAFullTableFailsTheCall) {
  const Outcome outcome = run_words(with_probe({"--processes", "10"}), {"/probe", "fork", "50"});
  EXPECT_EQ(outcome.out, "9\n");
  EXPECT_EQ(outcome.status(), "exited");
  EXPECT_EQ(denial_of(outcome, "processes")["kind"].text(), "budget");
  EXPECT_TRUE(
      printed(run_words(with_probe({"--processes", "51"}), {"/probe", "fork", "50"}), "50\n"));
}

TEST_F(Cgroups, TasksDoNotShareABudget) {
  std::vector<Child> tasks;
  for (int i = 0; i < 4; ++i) {
    tasks.push_back(start(with_probe({"--processes", "30"}), "/probe fork 20; cat"));
    tasks.back().await_output("\n");
  }
  EXPECT_TRUE(ran_out_of(run(with_probe({"--memory", "32M"}), "/probe allocate 96"), "memory"));
  for (Child& task : tasks) EXPECT_TRUE(printed(finish(task), "20\n"));
}

TEST_F(Cgroups, CpuTimeAddsUpTheWholeTreeAndIgnoresSleep) {
  const Outcome outcome =
      run({"--cpu-time", "1s", "--time", "60"},
          "for i in $(seq 600); do timeout 0.1 sh -c 'while :; do :; done'; done");
  EXPECT_TRUE(ran_out_of(outcome, "cpu_time"));
  EXPECT_GE(used(outcome, "cpu_ms"), 1000);
  // On a busy host, a start in the emulated guest is charged a second or so.
  EXPECT_EQ(run({"--cpu-time", "4s"}, "sleep 4.2").code, 0);
}

TEST_F(Cgroups, CpusCapsTheShareOfWallTime) {
  const Outcome outcome =
      run({"--cpus", "0.2", "--time", "3"}, "while :; do :; done & while :; do :; done");
  EXPECT_EQ(outcome.status(), "timeout");
  EXPECT_LT(used(outcome, "cpu_ms"), used(outcome, "wall_ms") * 3 / 10);
}

TEST_F(Cgroups, ANestedTaskCannotRaiseItsOwnLimits) {
  const Outcome outcome =
      run(with_probe({"--nested", "--memory", "32M"}),
          "mkdir /tmp/c; unshare -UrmC sh -c 'mount -t cgroup2 none /tmp/c; for d in /tmp/c "
          "/sys/fs/cgroup /sys/fs/cgroup/memory; "
          "do echo max >$d/memory.max; echo -1 >$d/memory.memsw.limit_in_bytes; echo -1 "
          ">$d/memory.limit_in_bytes; done'; "
          "/probe allocate 96");
  EXPECT_TRUE(ran_out_of(outcome, "memory"));
}

TEST_F(NoCgroups, RequireRefusesAndAutoSaysWhatIsMissing) {
  EXPECT_TRUE(
      refused(stockade({"run", "--", "echo", "ran"}), {"memory, processes", "--confinement auto"}));
  const Outcome outcome = run("echo ran");
  EXPECT_TRUE(printed(outcome, "ran\n"));
  EXPECT_TRUE(contains(outcome.err, "not enforcing memory, processes"));
  EXPECT_EQ(to_json(outcome.result["enforced"]["budgets"]), R"(["output","time"])");
  EXPECT_TRUE(printed(
      stockade({"run", "--memory", "none", "--processes", "none", "--", "echo", "ran"}), "ran\n"));
}

// A cgroup with another inside it cannot be removed.
std::string pin_cgroup(const Value& task) {
  const std::string cgroup =
      format("{}/stockade-{}", task["enforced"]["cgroup_parent"].text(), task["id"].text());
  if (task["enforced"]["cgroup"].text() == "v2") {
    for (const char* limit : {"/cgroup.max.descendants", "/cgroup.max.depth"})
      std::ofstream(cgroup + limit) << "max";
  }
  std::string pin = cgroup + "/pin";
  check(mkdir(pin.c_str(), 0755), "make {}", pin);
  return pin;
}

TEST_F(Cgroups, OneThatWillNotGoCostsNoVerdictAndNoResume) {
  Child task = start({"--check", "test -e f", "--check", "true"}, "touch f; echo ready; read x");
  task.await_output("ready");
  ASSERT_TRUE(eventually(
      [&] { return report({"ps"})["tasks"].items().at(0)["status"].text() == "running"; }));
  const std::string pin = pin_cgroup(report({"show", "last"}));
  const Outcome outcome = finish(task, "\n");
  EXPECT_EQ(outcome.status(), "success") << outcome;
  EXPECT_TRUE(contains(outcome.err, "could not be removed"));
  EXPECT_TRUE(printed(stockade({"resume", "last", "--", "ls"}), "f\n"));
  host("rmdir " + pin);
  EXPECT_EQ(stockade({"ps"}).err, "");  // It removes the cgroup, or the test's last check fails.
}

TEST_F(Cgroups, OneThatALostTaskLeftHoldsUpNoLaterCommand) {
  Child task = start({}, "touch f; echo ready; sleep 999");
  task.await_output("ready");
  ASSERT_TRUE(eventually(
      [&] { return report({"ps"})["tasks"].items().at(0)["status"].text() == "running"; }));
  const Value running = report({"show", "last"});
  const std::string pin = pin_cgroup(running);
  kill(children_of(task.pid()).at(0), SIGKILL);
  EXPECT_TRUE(contains(finish(task).err, "remove the cgroup"));
  EXPECT_EQ(stockade({"ps"}).err, "");
  if (!HasFailure()) {  // Otherwise these would wait for the cgroup.
    EXPECT_EQ(report({"show", "last"})["status"].text(), "lost");
    EXPECT_TRUE(printed(stockade({"apply", "last"}), "added     f\n"));
    EXPECT_TRUE(printed(run("ls"), "f\n"));
  }
  host("rmdir " + pin);
  EXPECT_EQ(stockade({"ps"}).err, "");
}

}  // namespace
}  // namespace stockade::test
