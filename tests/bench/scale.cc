// How time and memory grow with ten times as much of each thing.

#include <algorithm>
#include "tests/bench/bench.h"

namespace stockade::test {
namespace {

struct Cost {
  double milliseconds;
  double mib;
};

double peak_mib(pid_t pid) {
  return std::stod(status_field(pid, "VmHWM")) / 1024;
}

// From the start to the seal. The memory is the peak of the supervisor and its children.
Cost cost_of_task(const Bench& bench, const Words& flags, const std::string& script) {
  Cost cost{};
  cost.milliseconds = milliseconds_of([&] {
    Child client(bench.launch(bench.task(flags) + Words{"sh", "-ec", script + "; echo done; cat"}));
    client.await_output("done");
    const pid_t supervisor = children_of(client.pid()).at(0);
    cost.mib = peak_mib(supervisor);
    for (const pid_t pid : children_of(supervisor)) {
      if (name_of(pid).starts_with("stockade-gate")) cost.mib += peak_mib(pid);
    }
    client.finish();
    bench.shell("$S diff last; $S audit last | grep 'is complete'");
  });
  return cost;
}

Cost cost_of_tasks(const Bench& bench, int count) {
  Cost cost{};
  cost.milliseconds = milliseconds_of([&] {
    bench.shell(format("for i in $(seq {}); do $S run --quiet --detach --label many=1; done; $S ps",
                       count));
    for (const pid_t supervisor : bench.supervisors())
      cost.mib += std::stod(status_field(supervisor, "RssAnon")) / 1024;
    bench.shell("$S cancel --label many; $S rm --label many");
  });
  return cost;
}

Cost cost_of_connections(const Bench& bench, int count) {
  static uint16_t port = 8100;  // A server lasts as long as the suite.
  serve(++port, [](Fd connection, const std::string&) {
    write_all(connection.release(), "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n");
  });
  return cost_of_task(
      bench,
      {"--read", sibling_program("bench") + ":/bench", "--allow", format("localhost:{}", port)},
      format("/bench client hold 127.0.0.1 {} {} </dev/null", port, count));
}

}  // namespace

void measure_connections(Bench& bench) {
  bench.score({"1,000 open connections", "MiB, with the supervisor",
               cost_of_connections(bench, bench.rounds(1000)).mib, 32});
}

void measure_scale(Bench& bench) {
  const std::vector<std::tuple<const char*, int, std::function<Cost(int)>>> things = {
      {"live tasks", 100, [&](int count) { return cost_of_tasks(bench, count); }},
      {"changed files", 5000,
       [&](int count) { return cost_of_task(bench, {}, format("seq {} | xargs touch", count)); }},
      {"audited opens", 100'000,
       [&](int count) {
         return cost_of_task(bench, {}, format("cd /dev/shm; seq {} | xargs touch", count));
       }},
      {"open connections", 200, [&](int count) { return cost_of_connections(bench, count); }}};
  say("");
  double worst = 0;
  for (const auto& [name, usual, cost_of] : things) {
    const int count = bench.rounds(usual);
    const Cost few = cost_of(count);
    const Cost many = cost_of(10 * count);
    say(format("{} and {} {}: {:.0f} and {:.0f} ms, {:.1f} and {:.1f} MiB", count, 10 * count, name,
               few.milliseconds, many.milliseconds, few.mib, many.mib));
    worst = std::max({worst, many.milliseconds / few.milliseconds, many.mib / few.mib});
  }
  bench.score({"Ten times as much", "times the time or memory, at worst", worst, 12});
}

}  // namespace stockade::test
