// What it costs to review and apply one commit in a large repository.

#include <unistd.h>

#include "tests/bench/bench.h"

namespace stockade::test {
namespace {

void compare_with_status(Bench& bench, int commits, const std::string& label) {
  bench.shell(
      format("seq {} | awk '{{ print \"commit refs/heads/main\\ncommitter a <> \" $1 \" "
             "+0000\\ndata 0\"; if (NR == 1) print \"from refs/heads/main^0\" }}' | "
             "git fast-import --quiet; git gc -q",
             commits));
  const std::string id(trim(
      bench.run(bench.task({"--quiet", "--detach", "--git-author"}) +
                Words{"sh", "-ec", "for f in 0/?; do echo more >>$f; done; git commit -qam ten"})));
  bench.run({bench.stockade, "wait", id});
  bench.await_release();
  sync();
  const auto quietly = [&](const Words& command) {
    return milliseconds_of([&] { bench.run(command); });
  };
  const auto apply = [&] {
    const double milliseconds = quietly({bench.stockade, "apply", id});
    bench.run({bench.stockade, "undo", "--quiet"});
    bench.shell("git status; sync");
    return milliseconds;
  };
  const std::vector<double> times =
      Bench::compare(format("A commit of ten files among 25,000, after {} commits", label),
                     {{"git status", [&] { return quietly({"git", "status"}); }},
                      {"stockade diff", [&] { return quietly({bench.stockade, "diff", id}); }},
                      {"stockade apply", apply}},
                     bench.rounds(15));
  bench.score({format("Diff, {} commits", label), "times git status", times[1] / times[0], 3});
  bench.score({format("Apply, {} commits", label), "times git status", times[2] / times[0], 3});
}

}  // namespace

void measure_merges(Bench& bench) {
  Bench::make_files(".", bench.rounds(25'000), 4000);
  bench.shell(
      "git init -q -b main; git add .; git -c gc.auto=0 -c user.name=a -c user.email=a@example.org "
      "commit -qm first");
  compare_with_status(bench, 10, "10");
  compare_with_status(bench, bench.rounds(100'000), "100,000");
}

}  // namespace stockade::test
