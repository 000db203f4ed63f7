// Promises 1 and 6, under failures and kills.

#include <linux/fs.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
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
                   "close brk munmap umask getpid getuid geteuid getegid set_robust_list exit "
                   "exit_group futex waitid pidfd_send_signal clock_gettime")) {
      steps.push_back(*step);
    }
  }
  return steps;
}

// A set-up call whose failure need not refuse the run.
struct HarmlessFailure {
  std::string_view process;
  std::string_view calls;
  std::string_view reason;
  std::string_view warning;  // What the user must then be told.
  std::optional<uint64_t> second_argument;
  std::optional<size_t> index;
};

constexpr auto kHarmlessFailures = std::to_array<HarmlessFailure>({
    {kSupervisor, "ioctl", "a reflink becomes a plain copy", "", FICLONE},
    {kSupervisor, "eventfd2", "Asio makes a pipe instead"},
    {kSupervisor, "epoll_ctl", "Asio adds its eventfd, which only other threads would use", "",
     EPOLL_CTL_ADD, 0},
    {kSupervisor, "epoll_ctl", "Asio re-arms the control socket, which is new and armed already",
     "", EPOLL_CTL_MOD},
    {kSupervisor, "fanotify_init inotify_init1", "seccomp takes over the audit of files",
     "audited through seccomp"},
    {kSupervisor, "setfsuid", "it reports no error, so the id that matters is read back"},
    {kInit, "capget", "libcap asks for the kernel's version, and has a default"},
    {kCommand, "newfstatat access", "the search of PATH goes on to the next directory"},
});

bool is_harmless(const Step& fault, const Outcome& outcome) {
  // On a host with no cgroups to give, "auto" does without them whatever the reason, and says so.
  if (!world().has_budgets && fault.process == kSupervisor &&
      contains(outcome.err, "not enforcing cpu_time") &&
      contains(outcome.err, "Input/output error"))
    return true;
  return std::ranges::any_of(kHarmlessFailures, [&](const HarmlessFailure& harmless) {
    return harmless.process == fault.process && is_one_of(fault.call, harmless.calls) &&
           contains(outcome.err, std::string(harmless.warning)) &&
           harmless.second_argument.value_or(fault.second_argument) == fault.second_argument &&
           harmless.index.value_or(fault.index) == fault.index;
  });
}

// A script that writes what confines it to out/ran. It touches only the test's own files.
std::string confinement_report(const std::string& read_only) {
  std::string script =
      "exec >out/ran 2>/dev/null; grep -E '^(Uid|Gid|Groups|Cap|NoNewPrivs|Seccomp)' "
      "/proc/self/status; "
      "cut -d' ' -f5,6 /proc/self/mountinfo | sort; ls /sys/class/net; cat ~/.profile; "
      "cat .env || echo hidden; touch " +
      read_only + "/f || echo read-only; ";
  for (const char* kind : {"user", "mnt", "pid", "net", "ipc", "uts", "cgroup"}) {
    script += format("test $(readlink /proc/self/ns/{0}) = '{1}' && echo shared {0}; ", kind,
                     read_link(AT_FDCWD, format("/proc/self/ns/{}", kind)));
  }
  return script + "true";
}

size_t messages_of_supervisor(const std::vector<Step>& steps) {
  return std::ranges::count_if(
      steps, [](const Step& s) { return s.process == kSupervisor && s.call == "sendmsg"; });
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
  host("mkdir out; echo dummy >.env; touch ../outside/f; echo profile >~/.profile");
  const Launch task =
      launch(run_line({"--write", "out", "--read", outside_, "--copy", "~/.profile", "--hide",
                       ".env", "--allow", "localhost:9", "--cpu-time", "60"}) +
             Words{"--", "sh", "-c", confinement_report(outside_)});
  const auto take_report = [&] {
    std::optional<std::string> text = read_if_present(AT_FDCWD, workspace_ + "/out/ran");
    unlink((workspace_ + "/out/ran").c_str());
    return text;
  };
  ASSERT_EQ(trace(task).outcome.code, 0);  // It makes the state directory, which later runs find.
  const std::vector<Step> steps = set_up_steps(trace(task).steps);
  ASSERT_GT(steps.size(), 400U);
  const std::string confined = take_report().value_or("");
  for (const char* fact : {"CapBnd:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2",
                           "profile\nhidden\nread-only\n"})
    ASSERT_TRUE(contains(confined, fact)) << confined;
  ASSERT_FALSE(contains(confined, "shared ")) << confined;

  for (const Step& step : steps) {
    const std::string name = format("{} {} #{}", step.process, step.call, step.index);
    // A run may make a call once more or once less than the first did. It is tried again if it
    // never makes this one, or only after the supervisor has sent the last message of the set-up.
    bool has_hit = false;
    for (int tries = 0; !has_hit && tries < 5; ++tries) {
      const auto spoiled = trace(task, step);
      const Outcome& outcome = spoiled.outcome;
      const std::optional<std::string> report = take_report();
      ASSERT_NO_FATAL_FAILURE(expect_nothing_remains(name));
      has_hit = spoiled.has_injected &&
                (step.call == "sendmsg" ||
                 messages_of_supervisor(spoiled.steps) < messages_of_supervisor(steps));
      if (report) {
        EXPECT_EQ(*report, confined) << name;
      }
      if (!has_hit) continue;
      if (report) {
        const Step& fault =
            *std::find_if(spoiled.steps.rbegin(), spoiled.steps.rend(),
                          [&](const Step& made) { return made.process == step.process; });
        EXPECT_TRUE(is_harmless(fault, outcome))
            << name << ", with " << fault.second_argument << ": " << outcome;
        EXPECT_EQ(outcome.code, 0) << name << ": " << outcome;
      } else {
        EXPECT_EQ(outcome.code, 125) << name << ": " << outcome;
        EXPECT_TRUE(contains(outcome.err, "stockade: ")) << name;
      }
    }
    EXPECT_TRUE(has_hit) << name << " was never injected";
  }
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
