// An evaluation, beside the same runs made one by one.

#include <fcntl.h>

#include <chrono>
#include <thread>

#include "base/error.h"
#include "base/format.h"
#include "base/os/fd.h"
#include "tests/bench/bench.h"

namespace stockade::test {
namespace {

constexpr const char* kEvalHarness = R"(
  mkdir -p ../harness
  printf 'name = "n"\ncommand = ["sh", "-c", "cat $STOCKADE_INPUT"]' >../harness/agent.toml
  printf '[[checks]]\nmatches = "."' >../harness/acceptance.toml
)";

// Of the program's own peak, which only grows, so that the last look before its end has it.
double peak_mib_of(const Bench& bench, int cases) {
  bench.shell(format("{{ echo input; seq -f '%01000g' {}; }} >../long.csv", cases));
  Child eval(bench.launch({bench.stockade, "eval", "-q", "-j", "8", "../harness", "../long.csv"}));
  double mib = 0;
  for (bool is_running = true; is_running;
       std::this_thread::sleep_for(std::chrono::milliseconds(5))) {
    const std::string status = read_file(AT_FDCWD, format("/proc/{}/status", eval.pid()));
    const size_t at = status.find("VmHWM:");
    is_running = at != std::string::npos;
    if (is_running) mib = std::stod(status.substr(at + 6)) / 1024;
  }
  if (eval.finish().code != 0) throw Error("an evaluation failed");
  return mib;
}

}  // namespace

void measure_eval(Bench& bench) {
  const int cases = bench.rounds(1000);
  bench.shell(format("{}\n{{ echo input; seq {}; }} >../cases.csv", kEvalHarness, cases));
  const auto bare = [&] {
    return run_many(bench, {bench.stockade, "run", "-q", "../harness", "--input", "1"}, cases);
  };
  const std::vector<double> times = Bench::compare(
      format("{} cases, eight at a time", cases),
      {{"stockade run", bare},
       bench.way("stockade eval",
                 {bench.stockade, "eval", "-q", "-j", "8", "../harness", "../cases.csv"})},
      bench.rounds(3));
  bench.score({"An evaluation", "times the time of bare runs", times[1] / times[0], 1.25});
  const double few = peak_mib_of(bench, bench.rounds(300));
  const double many = peak_mib_of(bench, 10 * bench.rounds(300));
  say(format("Its memory: {:.1f} MiB, and {:.1f} MiB with ten times the cases", few, many));
  bench.score({"Ten times the cases", "times the memory", many / few, 1.1});
}

}  // namespace stockade::test
