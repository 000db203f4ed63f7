// What an image costs, and what Python does.

#include "tests/bench/bench.h"

namespace stockade::test {
namespace {

// Prints the two medians, in milliseconds.
constexpr const char* kPython = R"(
import statistics, subprocess, sys, time
sys.dont_write_bytecode = True
sys.path.insert(0, sys.argv[1] + "/sdk")
import stockade

def ms(work):
    time.sleep(0.025)
    start = time.perf_counter()
    assert work().returncode == 0
    return (time.perf_counter() - start) * 1000

with stockade.Sandbox(on=stockade.Local(sys.argv[2])) as box:
    ways = [lambda: subprocess.run(["true"], capture_output=True), lambda: box.exec(["true"])]
    rounds = [[ms(way) for way in ways] for _ in range(int(sys.argv[3]))]
print(*map(statistics.median, zip(*rounds)))
)";

}  // namespace

void measure_image(Bench& bench) {
  bench.shell("$S image import " STOCKADE_SOURCES "/.cache/programs/root.tar debian");
  const Words work = {"true"};
  const std::vector<double> times =
      Bench::compare("Start and exit of true",
                     {bench.way("without an image", bench.task() + work),
                      bench.way("in a Debian root", bench.task({"--image", "debian"}) + work)},
                     bench.rounds(300));
  bench.score({"Start from an image", "times a start without", times[1] / times[0], 1.2});
}

void measure_python(Bench& bench) {
  const std::string medians = bench.run({"python3", "-c", kPython, STOCKADE_SOURCES, bench.stockade,
                                         std::to_string(bench.rounds(300))});
  const double bare = std::stod(medians);
  const double confined = std::stod(medians.substr(medians.find(' ')));
  say(format("\ntrue from Python: {:.2f} ms by subprocess.run, {:.2f} by Sandbox.exec", bare,
             confined));
  bench.score({"exec from Python", "times subprocess.run", confined / bare, 1.5});
}

}  // namespace stockade::test
