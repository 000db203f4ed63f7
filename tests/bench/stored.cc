// What a large workspace costs, and a long history of tasks.

#include <unistd.h>
#include <algorithm>
#include "tests/bench/bench.h"

namespace stockade::test {
namespace {

// The program, with a state directory of that name.
Words with_store(const Bench& bench, const char* store) {
  return {"env", format("STOCKADE_HOME={}/{}", bench.directory, store), bench.stockade};
}

void compare_starts(Bench& bench) {
  const auto start = [&](const char* name, const char* store) {
    return bench.way(name,
                     with_store(bench, store) + Words{"run", "--workspace", "small", "--", "true"});
  };
  const std::vector<double> times = Bench::compare(
      "Start and exit of true", {start("few tasks", "few"), start("10,000 stored tasks", "many")},
      bench.rounds(50));
  bench.score({"Start beside 10,000 tasks", "times beside a few", times[1] / times[0], 1.2});
}

// Of live tasks, so that making the change list is counted.
void compare_diffs(Bench& bench) {
  std::vector<Way> ways;
  for (const auto& [workspace, usual] :
       {std::pair{"small", 100}, {"large", 100}, {"large", 1000}, {"large", 10'000}}) {
    const std::string name = format("{}-{}", workspace, usual);
    bench.shell(
        format("$S run --detach --label diff=1 --name {0} --workspace {1}; "
               "$S exec {0} -- sh -c 'seq -f new%g {2} | xargs touch'",
               name, workspace, bench.rounds(usual)));
    ways.push_back({name, [&bench, name] {
                      return milliseconds_of([&] { bench.run({bench.stockade, "diff", name}); });
                    }});
  }
  const std::vector<double> times =
      Bench::compare("diff, by workspace and changes", ways, bench.rounds(7));
  bench.shell("$S cancel --label diff");
  bench.score({"diff among 100,000 files", "times among 100", times[1] / times[0], 1.5});
  bench.score({"diff of 10,000 changes", "times that of 1,000", times[3] / times[2], 12});
}

}  // namespace

void measure_stored(Bench& bench) {
  const int tasks = bench.rounds(10'000);
  Bench::make_files("small", 100, 0);
  Bench::make_files("large", bench.rounds(100'000), 0);
  run_many(bench, with_store(bench, "many") + Words{"run", "--workspace", "small", "--", "true"},
           tasks);
  sync();
  const auto list = [&] {
    if (std::ranges::count(bench.run(with_store(bench, "many") + Words{"ps", "-a"}), '\n') <= tasks)
      throw Error("ps left tasks out");
  };
  const std::vector<double> times =
      Bench::compare(format("{} stored tasks", tasks),
                     {{"ps -a", [&] { return milliseconds_of(list); }}}, bench.rounds(5));
  bench.score({"ps -a of 10,000 tasks", "seconds", times[0] / 1000, 1});
  compare_starts(bench);
  compare_diffs(bench);
}

}  // namespace stockade::test
