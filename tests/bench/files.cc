// What work on files costs in a task.

#include <unistd.h>

#include "tests/bench/bench.h"

namespace stockade::test {
namespace {

std::vector<double> compare_modes(const Bench& bench, const std::string& title,
                                  const std::string& script, const std::vector<Words>& variants,
                                  int rounds) {
  const Words work = {"sh", "-ec", script};
  std::vector<Way> ways = {bench.way("native", work), bench.way("stockade", bench.task() + work)};
  for (const Words& flags : variants)
    ways.push_back(bench.way("stockade " + join(flags, " "), bench.task(flags) + work));
  ways.push_back(bench.way(
      "strace --seccomp-bpf",
      Words{"strace", "-f", "--seccomp-bpf", "-y", "-e", "trace=openat,execve", "-o", "../trace"} +
          work));
  sync();
  return Bench::compare(title, ways, rounds, 200);
}

}  // namespace

void measure_project(Bench& bench) {
  bench.shell("cp -r /usr/src/googletest/googletest/* .");
  const std::vector<double> times =
      compare_modes(bench, "Compiling and testing GoogleTest",
                    "g++ -I. -Iinclude src/gtest-all.cc src/gtest_main.cc samples/sample[124].cc "
                    "samples/sample[1-4]_unittest.cc -o tests; ./tests >log; rm tests log",
                    {}, bench.rounds(7));
  bench.score({"Compile and test", "times native", times[1] / times[0], 1.03});
}

void measure_reading(Bench& bench) {
  const int count = bench.rounds(25'000);
  bench.run(
      {"python3", "-c",
       format("import os\nfor i in range({}):\n os.makedirs(f'tree/{{i // 100}}', exist_ok=True); "
              "open(f'tree/{{i // 100}}/{{i}}.txt', 'w').write('some text\\n' * 400)",
              count)});
  const std::vector<double> times =
      compare_modes(bench, format("Searching {} files", count), "! grep -r absent tree",
                    {{"--mode", "in-place"},
                     {"--mode", "in-place", "--audit", "basic"},
                     {"--audit", "basic"},
                     {"--audit", "trace"}},
                    bench.rounds(15));
  bench.score({"Read 25,000 files", "times native", times[1] / times[0], 1.10});
}

}  // namespace stockade::test
