// What a live task costs to keep, and to end.

#include <unistd.h>
#include <thread>
#include "base/os/tree.h"
#include "tests/bench/bench.h"

namespace stockade::test {
namespace {

int64_t wake_ups(const std::vector<pid_t>& pids) {
  int64_t count = 0;
  for (const pid_t pid : pids) count += std::stoll(status_field(pid, "voluntary_ctxt_switches"));
  return count;
}

}  // namespace

void measure_cancel(Bench& bench) {
  const int count = bench.rounds(1000);
  const Words tree = {
      "sh", "-c",
      format("for i in $(seq {}); do sleep 999 & done; sleep 0.3; echo ready; wait", count - 1)};
  const auto kill_bare = [&] {
    Child outer(bench.launch(Bench::bare() + tree));
    outer.await_output("ready");
    const pid_t init = children_of(outer.pid()).at(0);
    return milliseconds_of([&] {
      kill(init, SIGKILL);
      outer.finish();
    });
  };
  const auto cancel = [&] {
    Child client(bench.launch(bench.task({"--quiet"}) + tree));
    client.await_output("ready");
    return bench.time({bench.stockade, "cancel", "--quiet", "last"});
  };
  const std::vector<double> times =
      Bench::compare(format("Ending {} processes", count),
                     {{"killing a bare PID namespace", kill_bare}, {"stockade cancel", cancel}},
                     bench.rounds(7), 200);
  bench.score({"Cancel 1,000 processes", "times a bare PID namespace", times[1] / times[0], 2});
}

void measure_idle(Bench& bench) {
  const int count = bench.rounds(1000);
  const std::chrono::milliseconds watch(100 * bench.rounds(300));
  const auto kernel_mib = [&] {
    return std::stod(
        bench.shell("awk '/^(Slab|KernelStack|PageTables|Percpu):/ { k += $2 } END { print k / "
                    "1024 }' /proc/meminfo"));
  };
  const double kernel_before = kernel_mib();
  bench.shell(format(
      "for i in $(seq {}); do $S run --quiet --detach --label idle=1 -- sleep 999; done", count));
  std::vector<pid_t> ours = bench.supervisors();
  for (const pid_t supervisor : bench.supervisors()) {
    eventually([&] { return children_of(supervisor).size() == 1; });
    ours.push_back(children_of(supervisor).at(0));
  }
  double total = 0;
  for (const pid_t pid : ours) total += proportional_mib(pid);
  std::this_thread::sleep_for(std::chrono::seconds(1));
  const int64_t before = wake_ups(ours);
  std::this_thread::sleep_for(watch);
  const int64_t woken = wake_ups(ours) - before;
  size_t descriptors = 0;
  for (const pid_t pid : ours)
    descriptors +=
        list_directory(open_at(AT_FDCWD, format("/proc/{}/fd", pid), O_PATH).get()).size();
  say(format("\nFor each idle task the kernel has {:.2f} MiB, {} descriptors, and {} KiB of disk",
             (kernel_mib() - kernel_before) / count, descriptors / count,
             std::stoi(bench.shell("du -sk ../state")) / count));
  bench.shell("$S cancel --label idle");
  say(format("\n{} idle tasks: {:.2f} MiB each, and {} wake-ups in all in {} ms", count,
             total / count, woken, watch.count()));
  bench.score({"An idle task", "MiB", total / count, 1.5});
  bench.score({"Idle tasks", "wake-ups", static_cast<double>(woken), 0});
}

}  // namespace stockade::test
