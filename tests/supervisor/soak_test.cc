// Many tasks of mixed kinds and endings. ./dev soak sets $TASKS, and in QEMU $OWNS_MACHINE too.

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <list>
#include <random>
#include <set>
#include <thread>

#include "base/error.h"
#include "base/format.h"
#include "base/os/caller.h"
#include "base/os/fd.h"
#include "base/text.h"
#include "base/value.h"
#include "tests/support/fixture.h"
#include "tests/support/servers.h"

namespace stockade::test {
namespace {

constexpr int kAtOnce = 8;

int tasks_wanted() {
  return parse_number<int>(environment_variable("TASKS")).value_or(160);
}

class Soak : public Scratch {
 protected:
  struct Kind {
    Words flags;
    std::string script;
    int code;  // If nothing goes wrong.
  };
  struct Live {
    int number;
    int code;
    Child client;
  };

  Kind pick(int slot) {
    const std::vector<Kind> kinds = {
        {{}, "true", 0},
        {{"--check", "test -s d/f"}, "mkdir d; seq 999 >d/f", 0},
        {{"--check", "false"}, "rm kept", 1},
        {with_probe({"--allow", server_.grant()}), "/probe connect " + server_.port(), 0},
        {{"--publish", format("{}:80", 20'000 + slot)}, "setsid sleep 999 & exit 3", 3},
        {{"--time", "300ms"}, "sleep 999 & sleep 999", 124},
        {{"--output", "4K"}, "seq 99999; sleep 999", 137},
        {{"--volume", "v:/v", "--user", "root"}, "touch /v/f; sleep 0.05", 0}};
    return kinds[random_() % kinds.size()];
  }

  // The client, its supervisor, or one of that's children; by a pidfd, since it may be gone.
  void disturb(const Live& task) {
    pid_t victim = task.client.pid();
    if (random_() % 4 == 0)
      return void(stockade({"cancel", "--grace", "0", "--label", format("n={}", task.number)}));
    for (size_t depth = random_() % 3; depth > 0; --depth) {
      const std::vector<pid_t> children = children_of(victim);
      if (!children.empty()) victim = children[random_() % children.size()];
    }
    const Fd target(syscall(SYS_pidfd_open, victim, 0));
    syscall(SYS_pidfd_send_signal, target.get(), SIGKILL, nullptr, 0);
  }

  void fill_disk(const char* name, off_t spare) const {
    const Fd ballast = open_at(AT_FDCWD, outside_ + name, O_WRONLY | O_CREAT, 0600);
    off_t size = 0;
    for (off_t step = 1 << 30; step >= 4096; step /= 2) {
      while (fallocate(ballast.get(), 0, size, step) == 0) size += step;
    }
    check(ftruncate(ballast.get(), size - spare), "leave some room");
  }

  void run_batch(int first) {
    std::list<Live> batch;
    for (int slot = 0; slot < kAtOnce; ++slot) {
      const Kind kind = pick(slot);
      const Words line = run_line(kind.flags + Words{"--label", format("n={}", first + slot)});
      batch.push_back(
          {first + slot, kind.code,
           Child(launch(line + Words{"--", "sh", "-c", "echo began; " + kind.script}))});
    }
    const bool is_full = fills_disk_ && first / kAtOnce % 8 == 1;
    // One that runs out of time may never say that it began.
    if (is_full && batch.front().code != 124) batch.front().client.await_output("began");
    if (is_full) fill_disk("/ballast", 0);
    for (Live& task : batch) {
      if (random_() % 4 != 0) continue;
      std::this_thread::sleep_for(std::chrono::microseconds(random_() % longest_pause_us_));
      disturb(task);
      task.code = -1;
    }
    for (Live& task : batch) {
      const Outcome outcome = task.client.finish();
      if (outcome.out.starts_with("began")) accepted_.insert(std::to_string(task.number));
      if (task.code < 0) continue;
      if (!is_full) undisturbed_.insert(std::to_string(task.number));
      if (outcome.code == task.code) continue;
      ++starved_;
      EXPECT_TRUE(is_full && (contains(outcome.err, "space") || contains(outcome.err, "disk")))
          << task.number << ": " << outcome;
    }
    ASSERT_TRUE(eventually([] { return stray_processes().empty(); })) << stray_processes();
    unlink((outside_ + "/ballast").c_str());
  }

  const bool owns_machine_ = !environment_variable("OWNS_MACHINE").empty();
  const bool fills_disk_ = owns_machine_ || world().has_own_disk;
  // Before a kill. A machine that may be owned is emulated, and its tasks live far longer.
  const size_t longest_pause_us_ = owns_machine_ ? 2'000'000 : 20'000;
  const Server server_{Server::saying("hi\n")};
  std::mt19937 random_{4};
  std::set<std::string> accepted_;
  std::set<std::string> undisturbed_;
  int starved_ = 0;  // Those that a full disk ended.
};

TEST_F(Soak, NothingIsLeftNoTaskIsLostAndEachJournalVerifiesOrSaysWhyNot) {
  write("kept", "");
  // So that the rest fills at once. Half of that may be reserved for root.
  if (fills_disk_) fill_disk("/bulk", 6LL << 30);
  const std::string held = format("ss -Hltn | wc -l; wc -l </proc/self/mountinfo; {}",
                                  owns_machine_ ? "cat /proc/locks; wc -l </proc/net/unix" : "");
  const std::string before = host(held);
  for (int first = 0; first < tasks_wanted() && !HasFailure(); first += kAtOnce) run_batch(first);
  const size_t accepted = accepted_.size();
  int incomplete = 0;
  const Value all = report({"ps", "-a"});
  for (const Value& task : all["tasks"].items()) {
    accepted_.erase(task["labels"]["n"].text());
    EXPECT_FALSE(task["ended"].is_null());
    const Outcome verdict = stockade({"verify", task["id"].text()});
    incomplete += verdict.code != 0;
    EXPECT_TRUE(verdict.code == 0 ||
                (!undisturbed_.contains(task["labels"]["n"].text()) &&
                 contains(verdict.err, "incomplete") && split(verdict.err, '\n').size() == 1))
        << verdict;
  }
  EXPECT_EQ(join(accepted_, " "), "");
  EXPECT_GT(accepted, tasks_wanted() / 3);
  EXPECT_EQ(starved_ > 0, fills_disk_);
  EXPECT_EQ(host(held), before);
  std::cout << format(
      "Of {} tasks, {} began and {} met a full disk; {} journals say that they are incomplete.\n",
      tasks_wanted(), accepted, starved_, incomplete);
}

TEST_F(Soak, ManyLiveAtOnceOrTheRefusalNamesTheLimit) {
  const int wanted = parse_number<int>(environment_variable("LIVE")).value_or(20);
  constexpr int kGroup = 50;  // An emulator ends so many in the time that a command is given.
  const auto label_of = [](int task) { return format("idle={}", task / kGroup); };
  int live = 0;
  for (; live < wanted; ++live) {
    const Outcome outcome =
        Child(launch(run_line({"--detach", "--label", label_of(live)}))).finish();
    if (outcome.code == 0) continue;
    EXPECT_TRUE(refused(outcome, {"raise", "sysctl"}));
    std::cout << outcome.err;
    break;
  }
  EXPECT_EQ(std::ssize(report({"ps"})["tasks"].items()), live);
  EXPECT_GE(live, 20);
  std::cout << format("{} tasks were live at once.\n", live);
  for (int first = 0; first < live; first += kGroup)
    EXPECT_EQ(stockade({"cancel", "--label", label_of(first)}).code, 0);
}

}  // namespace

}  // namespace stockade::test
