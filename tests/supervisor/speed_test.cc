// What can be said of cost with no stopwatch.

#include <thread>

#include "base/text.h"
#include "tests/support/fixture.h"

namespace stockade::test {
namespace {

using Cgroups = Scratch;
using RootBenchmarks = Scratch;

TEST_F(Cgroups, AnIdleTaskWakesNobodyUntilItRunsAgain) {
  Child client = start({}, "echo ready; read go; while :; do :; done");
  client.await_output("ready");
  const pid_t supervisor = children_of(client.pid()).at(0);
  const auto stays_asleep = [&] {
    const std::string before = status_field(supervisor, "voluntary_ctxt_switches");
    std::this_thread::sleep_for(std::chrono::seconds(1));
    return status_field(supervisor, "voluntary_ctxt_switches") == before;
  };
  EXPECT_TRUE(eventually([&] {
    return contains(read_file(AT_FDCWD, format("/proc/{}/timers", supervisor)), "ClockID") &&
           stays_asleep();
  }));
  const auto samples = [&] { return host("grep -c '\"sample\"' ../state/tasks/*/journal.jsonl"); };
  const std::string before = samples();
  // Its own loop makes no system call, so only the wire can tell.
  host(format("echo >/proc/{}/fd/0", children_of(children_of(supervisor).at(0)).at(0)));
  EXPECT_TRUE(eventually([&] { return samples() != before; }));
  client.kill(SIGTERM);
  finish(client);
}

TEST_F(RootBenchmarks, EachPartRunsAtASmallSize) {
  const Outcome outcome =
      try_host(format("OTHER_STOCKADE={0}/stockade "
                      "{0}/tests/bench {0}/stockade '' 1 plot.svg start request exec rate reading "
                      "gateway cancel idle scale loop service image python eval stored connections "
                      "later first small sharing forks checkpoint turns",
                      world().programs));
  EXPECT_LE(outcome.code, 1) << outcome;  // At this size, a target may be missed.
  EXPECT_TRUE(contains(host("cat plot.svg"), "The agent loop"));
}

}  // namespace
}  // namespace stockade::test
