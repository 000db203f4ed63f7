// What it costs to freeze a workspace: in time at each start, and on the disk.

#include <unistd.h>

#include "base/os/caller.h"
#include "tests/bench/bench.h"

namespace stockade::test {
namespace {

Words start_in(const Bench& bench, const std::string& workspace) {
  return bench.task({"--quiet", "--workspace", workspace}) + Words{"true"};
}

void compare_later_starts(Bench& bench, int usual_files, const std::string& label) {
  const std::string project = format("project-{}", usual_files);
  Bench::make_files(project, bench.rounds(usual_files), 100);
  const Words start = start_in(bench, project);
  bench.time(start);
  bench.await_release();
  sync();
  const auto after_edit = [&] {
    bench.shell(format("echo more >>{}/0/0", project));
    return bench.time(start);
  };
  // The start after an edit reads that file once more, if the edit was too recent to tell by times.
  const auto with_no_edit = [&] {
    bench.time(start);
    bench.await_release();
    return bench.time(start);
  };
  const std::vector<double> times =
      Bench::compare(format("A later start among {} files", label),
                     {bench.way("a stat walk, by find", {"find", project, "-size", "+1G"}),
                      bench.way("a start in an empty folder", start_in(bench, "empty")),
                      {"a start with no edit", with_no_edit},
                      {"a start after an edit", after_edit}},
                     bench.rounds(9), 200);
  bench.score({format("Start, {} files", label), "times a walk, over an empty start",
               (times[2] - times[1]) / times[0], 1.5});
  bench.score({format("Start, {}, one edit", label), "times a walk, over an empty start",
               (times[3] - times[1]) / times[0], 1.5});
}

}  // namespace

void measure_later_start(Bench& bench) {
  bench.shell("mkdir empty");
  compare_later_starts(bench, 25'000, "25,000");
  compare_later_starts(bench, 250'000, "250,000");
}

// Nothing is removed between rounds, since ext4 is slow to use an inode that was just freed.
void measure_first_start(Bench& bench) {
  Bench::make_files("project", bench.rounds(25'000), 4000);
  int copies = 0;
  const auto time_after_sync = [&](const Words& command) {
    sync();
    return bench.time(command);
  };
  const auto copy = [&] {
    return time_after_sync({"cp", "-a", "project", format("copy-{}", ++copies)});
  };
  const auto start = [&] {  // Under a new name, it is a project that has no base yet.
    const std::string name = format("project-{}", ++copies);
    bench.shell("mv project " + name);
    const double milliseconds =
        time_after_sync(bench.task({"--quiet", "--workspace", name}) + Words{"true"});
    bench.await_release();
    bench.shell(format("mv {} project", name));
    return milliseconds;
  };
  const std::vector<double> times = Bench::compare(
      "A first start among 25,000 files", {{"cp -a", copy}, {"stockade", start}}, bench.rounds(5));
  bench.score({"A first start", "times cp -a", times[1] / times[0], 1.2});
}

void measure_small_start(Bench& bench) {
  const std::string other = environment_variable("OTHER_STOCKADE");
  if (other.empty()) return say("\nTo measure a start beside another build's, set OTHER_STOCKADE.");
  Bench::make_files(".", 20, 4000);
  const auto start = [&](const std::string& program, const char* store) {
    return bench.way(program, {"env", format("STOCKADE_HOME={}/{}", bench.directory, store),
                               program, "run", "--", "true"});
  };
  const std::vector<double> times =
      Bench::compare("A start among 20 files",
                     {start(other, "other"), start(bench.stockade, "state")}, bench.rounds(300));
  bench.score({"Start in a small folder", "times the other build", times[1] / times[0], 1.1});
}

void measure_sharing(Bench& bench) {
  Bench::make_files(".", bench.rounds(5000), 50'000);
  for (int task = 0; task < bench.rounds(100); ++task)
    bench.shell(format("echo more >>0/{}; $S run --quiet -- true", task));
  const double project = bench.disk_mib(".");
  const double stored = bench.disk_mib("../state");
  say(format("\nA project of {:.1f} MiB, and {:.1f} MiB stored for its tasks", project, stored));
  bench.score({"100 tasks in one project", "copies on disk", stored / project, 1.1});
}

}  // namespace stockade::test
