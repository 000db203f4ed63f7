// Promises 1 and 6, under failures and kills.

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <random>
#include <thread>

#include "base/text.h"
#include "tests/support/fixture.h"
#include "tests/support/servers.h"
#include "tests/support/tracer.h"

namespace stockade::test {
namespace {

using namespace std::chrono_literals;

constexpr const char* kSupervisor = "0.1";
constexpr const char* kInit = "0.1.1";
constexpr const char* kCommand = "0.1.1.1";

bool is_one_of(const std::string& call, std::string_view names) {
  return std::ranges::count(split(names, ' '), call) > 0;
}

// Every call that the supervisor and its children make on the way to the command's exec.
std::vector<Step> set_up_steps(const std::vector<Step>& all) {
  const auto first = [&](const char* process, std::string_view calls) {
    return std::ranges::find_if(
        all, [&](const Step& s) { return s.process == process && is_one_of(s.call, calls); });
  };
  const auto begins = first(kSupervisor, "close_range");  // What is before it is libc's.
  const auto forks = first(kInit, "clone");
  const auto executes = first(kCommand, "execve");
  const auto hands_over =
      std::find_if(std::make_reverse_iterator(forks), all.rend(), [](const Step& s) {
        return s.process == kSupervisor && s.call == "sendmsg";
      }).base();
  std::vector<Step> steps;
  bool is_making_interrupter = false;
  for (auto step = begins; step < executes; ++step) {
    // Asio ignores failures of the eventfd that other threads would wake it by. There are none.
    if (step->process == kSupervisor) {
      is_making_interrupter =
          step->call == "eventfd2" ||
          (is_making_interrupter && is_one_of(step->call, "epoll_create1 epoll_ctl write"));
      if (is_making_interrupter && step->call == "write") continue;
    }
    const bool is_set_up = step->process == kSupervisor ? step < hands_over
                           : step->process == kInit     ? step <= forks
                                                        : step->process.starts_with(kSupervisor);
    // These cannot fail, or leave nothing undone if they do.
    if (is_set_up &&
        !is_one_of(step->call,
                   "close brk munmap umask getpid geteuid getegid set_robust_list exit "
                   "exit_group futex waitid pidfd_send_signal clock_gettime")) {
      steps.push_back(*step);
    }
  }
  return steps;
}

class Faults : public Scratch {
 protected:
  // No process may need help to die. The rest may wait for the next command, but not outlast it.
  void expect_nothing_remains(const std::string& when) {
    ASSERT_TRUE(eventually([] { return stray_processes().empty(); }))
        << when << ": " << stray_processes();
    if (stray_resources().empty()) return;
    ASSERT_EQ(stockade({"digest", "default"}).code, 0);
    ASSERT_EQ(stray_resources(), "") << when;
  }

  // `victim` picks the process from the client's pid, once it exists. Even rounds hit a task that
  // runs on; odd ones, one that is ending by itself.
  void kill_at_seeded_instants(unsigned seed, const std::function<pid_t(pid_t)>& victim) {
    const Server server(Server::saying("hi\n"));
    const auto begin = [&](bool lasts) {
      return start(with_probe({"--allow", server.grant()}),
                   format("touch f; setsid sleep 999 & /probe connect {}; {}", server.port(),
                          lasts ? "echo began; sleep 999" : ""));
    };
    std::mt19937 random(seed);
    for (int round = 0; round < 200; ++round) {
      Child task = begin(round % 2 == 0);
      // On a busy machine, every instant would otherwise fall within the set-up.
      if (round % 10 == 0) task.await_output("began");
      pid_t pid = 0;
      while ((pid = victim(task.pid())) == 0 &&
             !status_field(task.pid(), "State").starts_with('Z')) {
        std::this_thread::yield();
      }
      // A pidfd, since the process may be gone by the time that its instant comes.
      const Fd target(syscall(SYS_pidfd_open, pid, 0));
      const std::chrono::microseconds delay(random() % (500 << (random() % 7)));
      std::this_thread::sleep_for(delay);
      syscall(SYS_pidfd_send_signal, target.get(), SIGKILL, nullptr, 0);
      const Outcome outcome = task.finish();
      if (round % 2 == 0) {
        ASSERT_EQ(outcome.code, pid == task.pid() ? 137 : 125) << outcome;
      }
      ASSERT_NO_FATAL_FAILURE(
          expect_nothing_remains(format("round {}, after {}us", round, delay.count())));
    }
    // Every record is whole, or says that it is not.
    const Value tasks = report({"ps", "-a"});
    for (const Value& task : tasks["tasks"].items()) {
      EXPECT_FALSE(task["ended"].is_null());
      const Outcome verdict = stockade({"verify", task["id"].text()});
      EXPECT_TRUE(verdict.code == 0 ||
                  (contains(verdict.err, "incomplete") && split(verdict.err, '\n').size() == 1))
          << verdict;
    }
  }

  static pid_t child_named(pid_t parent, std::string_view name) {
    for (const pid_t child : children_of(parent)) {
      if (name_of(child).starts_with(name)) return child;
    }
    return 0;
  }
  static pid_t supervisor_of(pid_t client) { return child_named(client, "stockade-super"); }
};
using Kills = Faults;

TEST_F(Faults, WhicheverSetUpStepFailsNothingRunsAndNothingRemains) {
  host("mkdir out; echo dummy >.env; touch ../outside/f ~/.profile");
  const Launch task =
      launch(run_line({"--write", "out", "--read", outside_, "--copy", "~/.profile", "--hide",
                       ".env", "--allow", "localhost:9", "--cpu-time", "60"}) +
             Words{"--", "touch", "out/ran"});
  const auto ran = [&] { return unlink((workspace_ + "/out/ran").c_str()) == 0; };
  ASSERT_EQ(trace(task).outcome.code, 0);  // It makes the state directory, which later runs find.
  const std::vector<Step> steps = set_up_steps(trace(task).steps);
  ASSERT_TRUE(ran());
  ASSERT_GT(steps.size(), 400U);

  size_t missed = 0;
  for (const Step& step : steps) {
    const std::string name = format("{} #{} {}", step.process, step.index, step.call);
    const auto spoiled = trace(task, step);
    const Outcome& outcome = spoiled.outcome;
    // On a busy machine, a run may make a call more or less than the first did.
    const bool has_missed = std::ranges::none_of(spoiled.steps, [&](const Step& made) {
      return made.process == step.process && made.index == step.index && made.call == step.call;
    });
    if (has_missed) {
      ran();
      ++missed;
    } else if (ran()) {
      // A reflink that fails becomes a plain copy; Asio does without its eventfd; libcap asks for a
      // version that it can do without; the search for the program goes on; and "auto" does without
      // a cgroup, and the audit without fanotify, and each says so.
      const bool is_allowed =
          (step.process == kSupervisor && is_one_of(step.call, "ioctl eventfd2 epoll_ctl")) ||
          step.call == "capget" || contains(outcome.err, "audited through seccomp") ||
          contains(outcome.err, "audit is incomplete") ||
          (step.process == "0.1.1.1" && is_one_of(step.call, "newfstatat access")) ||
          (!world().has_budgets && contains(outcome.err, "Input/output error"));
      EXPECT_TRUE(is_allowed) << name << ": " << outcome;
    } else {
      EXPECT_EQ(outcome.code, 125) << name << ": " << outcome;
      EXPECT_TRUE(contains(outcome.err, "stockade: ")) << name;
    }
    ASSERT_NO_FATAL_FAILURE(expect_nothing_remains(name));
  }
  EXPECT_LT(missed, steps.size() / 2);
}

TEST_F(Kills, TheClientAtAnyInstant) {
  kill_at_seeded_instants(1, [](pid_t client) { return client; });
}

TEST_F(Kills, TheSupervisorAtAnyInstant) {
  kill_at_seeded_instants(2, supervisor_of);
}

TEST_F(Kills, InitAtAnyInstant) {
  kill_at_seeded_instants(
      3, [](pid_t client) { return child_named(supervisor_of(client), "stockade-init"); });
}

TEST_F(Kills, TheGatewayAtAnyInstant) {
  kill_at_seeded_instants(
      4, [](pid_t client) { return child_named(supervisor_of(client), "stockade-gate"); });
}

using Leftovers = Faults;

TEST_F(Leftovers, AKilledClientLeavesNothingAtTheReportedInstants) {
  for (const auto delay : {1ms, 5ms, 1000ms}) {
    Child task = start({}, "setsid sleep 999 & sleep 999");
    std::this_thread::sleep_for(delay);
    task.kill(SIGKILL);
    task.finish();
    expect_nothing_remains(format("{}ms", delay.count()));
  }
}

TEST_F(Leftovers, TheNextCommandCollectsTheDeadAndSparesTheLiving) {
  Child living = start({}, "echo old >f; echo ready; cat; cat f");
  Child dead = start({}, "echo ready; sleep 999");
  living.await_output("ready");
  dead.await_output("ready");
  const pid_t supervisor = supervisor_of(dead.pid());
  ASSERT_GT(supervisor, 0);
  const pid_t init = child_named(supervisor, "stockade-init");
  dead.kill(SIGSTOP);  // Or it would collect them itself.
  kill(supervisor, SIGKILL);
  dead.kill(SIGKILL);
  dead.finish();
  EXPECT_TRUE(eventually([&] { return name_of(init).empty(); }));
  EXPECT_EQ(host("ls ../state/live | wc -l"), "2\n");
  EXPECT_EQ(stockade({"validate", "default"}).code, 0);
  EXPECT_EQ(host("ls ../state/live | wc -l"), "1\n");
  EXPECT_TRUE(printed(finish(living), "ready\nold\n"));
}

}  // namespace
}  // namespace stockade::test
