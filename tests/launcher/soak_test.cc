// Many tasks through the launcher and through the service's queue, while their processes are
// killed.
// ./dev soak sets $TASKS.

#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <list>
#include <random>
#include <set>

#include "base/os/caller.h"
#include "base/text.h"
#include "tests/support/admitted.h"
#include "tests/support/confined.h"

namespace stockade::test {
namespace {

int tasks_to_soak() {
  return parse_number<int>(environment_variable("TASKS")).value_or(80);
}

// Kills the process, or one of its descendants down to `deepest`.
void kill_one_beneath(pid_t victim, size_t deepest, std::mt19937& random) {
  for (size_t depth = 1 + (random() % deepest); depth > 0; --depth) {
    const std::vector<pid_t> children = children_of(victim);
    if (children.empty()) return;
    victim = children[random() % children.size()];
  }
  const Fd target(syscall(SYS_pidfd_open, victim, 0));
  syscall(SYS_pidfd_send_signal, target.get(), SIGKILL, nullptr, 0);
}

using RootLauncherSoak = Admitted;
using RootQueueSoak = Confined;

TEST_F(RootLauncherSoak, NoTaskThatBeganIsLostAndAnUndisturbedBatchIsWhole) {
  std::mt19937 random(5);
  std::set<std::string> began;
  for (int first = 0; first < tasks_to_soak() && !HasFailure(); first += 8) {
    std::list<Child> batch;
    for (int number = first; number < first + 8; ++number) {
      batch.emplace_back(launch_as(
          number % 2 == 0 ? kAnn : kBob,
          format("stockade run --label n={0} --check true -- sh -c 'echo {0} | tee f; sleep 0.05'",
                 number)));
    }
    const size_t fate = random() % 4;
    usleep(random() % 80'000);
    if (fate == 0) stop_launcher(SIGKILL);
    if (fate == 1) kill_one_beneath(launcher_->pid(), 3, random);
    for (Child& task : batch) {
      const Outcome outcome = task.finish();
      if (!outcome.out.empty()) began.emplace(trim(outcome.out));
      // Only the kill of a task's own supervisor may end it.
      EXPECT_TRUE(outcome.code == 0 || fate == 1 || (fate == 0 && outcome.out.empty())) << outcome;
    }
    if (fate == 0) start_launcher();
  }
  const size_t count = began.size();
  for (const unsigned user : {kAnn, kBob}) {
    const std::string listed = as(user, "stockade ps -a --json | jq -r '.tasks[].labels.n'");
    for (const std::string_view number : split(listed, '\n')) began.erase(std::string(number));
    EXPECT_EQ(as(user,
                 "stockade ps -a --json | jq -r '.tasks[].id' | xargs -n1 stockade verify -q "
                 "2>&1 | grep -v incomplete || true"),
              "");
  }
  EXPECT_EQ(join(began, " "), "");
  EXPECT_GT(count, tasks_to_soak() / 2);
  std::cout << format("Of {} tasks, {} began.\n", tasks_to_soak(), count);
}

TEST_F(RootQueueSoak, EachAcceptedTaskRunsOnceThoughWorkersAndTheServiceAreKilled) {
  std::mt19937 random(6);
  int lost = 0;
  for (int first = 0; first < tasks_to_soak() && !HasFailure(); first += 16) {
    Words ids;
    for (int count = 0; count < 16; ++count)
      ids.push_back(create("{'command': ['sh', '-c', 'echo once; sleep 0.1']}", ann_));
    if (random() % 2 == 0) {
      service_->kill(SIGKILL);
      service_->finish();
      start_service();
    }
    for (const pid_t child : children_of(service_->pid())) {
      if (random() % 4 == 0) kill_one_beneath(child, 1, random);
    }
    for (const std::string& id : ids) {
      const std::string status = await(id)["status"].text();
      lost += status != "exited";
      const std::string output = on(id, "GET output").text;
      EXPECT_TRUE(status == "exited" ? output == "once\n" : is_among(status, "lost refused"))
          << status << output;
    }
  }
  EXPECT_LT(lost, tasks_to_soak() / 4);
  std::cout << format("Of {} queued tasks, {} lost their supervisor.\n", tasks_to_soak(), lost);
}

}  // namespace
}  // namespace stockade::test
