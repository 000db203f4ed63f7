// What checkpoints, forks and turns cost.

#include <unistd.h>

#include "tests/bench/bench.h"

namespace stockade::test {
namespace {

constexpr uint16_t kModelPort = 8006;

constexpr const char* kProvider = R"(
  mkdir -p ../state
  printf '[providers.local]\napi = "openai"\nbase_url = "http://localhost:8006/v1"\nmodels.m = {input = 0, output = 0}' >../state/config.toml
)";

// Writes a file at each step, and with a second argument calls the model after it.
constexpr const char* kAgent = R"(
import os, sys, urllib.request
for step in range(int(sys.argv[1])):
    os.makedirs(f"{step % 50}", exist_ok=True)
    with open(f"{step % 50}/step-{step}", "w") as file:
        file.write("x" * 4000)
    if sys.argv[2:]:
        urllib.request.urlopen(urllib.request.Request(
            os.environ["OPENAI_BASE_URL"] + "/chat/completions", b'{"model": "m", "messages": []}',
            {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"],
             "Content-Type": "application/json"})).read()
)";

// Starts an idle task, which then writes that many bytes in 100 files.
void start_writer(const Bench& bench, const std::string& name, int64_t bytes) {
  bench.shell(
      format("$S run --detach --name {0}; $S exec {0} -- sh -ec "
             "'for n in $(seq 100); do head -c {1} /dev/zero >$n; done'",
             name, bytes / 100));
}

std::string first_line(const std::string& text) {
  return text.substr(0, text.find('\n'));
}

// The task is forked before it has a checkpoint, so that the first fork pays for freezing its
// files.
void compare_forks(Bench& bench, int megabytes, const std::string& label) {
  const std::string task = format("writer-{}", megabytes);
  start_writer(bench, task, int64_t{bench.rounds(megabytes)} * 1'000'000);
  bench.run({bench.stockade, "cancel", task});
  sync();
  std::string checkpoint;
  double most_stored = 0;
  const auto fork = [&](const std::string& source) {
    const double before = bench.disk_mib("../state");
    const double milliseconds = bench.time({bench.stockade, "fork", source, "--", "true"});
    most_stored = std::max(most_stored, bench.disk_mib("../state") - before);
    return milliseconds;
  };
  const auto fork_checkpoint = [&] {
    if (checkpoint.empty())
      checkpoint = first_line(bench.run({bench.stockade, "checkpoint", task}));
    return fork(checkpoint);
  };
  const std::vector<double> times =
      Bench::compare(format("Forks at {}", label),
                     {bench.way("a plain start", bench.task() + Words{"true"}),
                      {"a fork of an ended task", [&] { return fork(task); }},
                      {"a fork of a checkpoint", fork_checkpoint}},
                     bench.rounds(15));
  bench.score({"Fork a task, " + label, "times a plain start", times[1] / times[0], 2});
  bench.score({"Fork a checkpoint, " + label, "times a plain start", times[2] / times[0], 2});
  bench.score({"Either fork, " + label, "MB stored, at most", most_stored * 1.048576, 1});
}

}  // namespace

void measure_forks(Bench& bench) {
  compare_forks(bench, 5, "5 MB");
  compare_forks(bench, 5000, "5 GB");
}

void measure_checkpoint(Bench& bench) {
  start_writer(bench, "writer", int64_t{bench.rounds(500)} * 1'000'000);
  const auto checkpoint = [&] {
    bench.shell("$S exec writer -- sh -c 'echo more >>small'");
    return milliseconds_of([&] { bench.run({bench.stockade, "checkpoint", "writer"}); });
  };
  say(format("\nThe first checkpoint, which copies all: {:.0f} ms", checkpoint()));
  sync();
  const std::vector<double> times = Bench::compare(
      "A checkpoint after a small edit, with 500 MB",
      {bench.way("a plain start", bench.task() + Words{"true"}), {"a checkpoint", checkpoint}},
      bench.rounds(25));
  bench.shell("$S cancel writer");
  bench.score({"A later checkpoint", "times a plain start", times[1] / times[0], 3});
}

void measure_turns(Bench& bench) {
  serve(kModelPort, [](Fd connection, std::string request) {
    read_body(connection.get(), request);
    const std::string body = R"({"usage": {"prompt_tokens": 1, "completion_tokens": 1}})";
    write_all(connection.get(), format("HTTP/1.1 200 OK\r\nContent-Type: application/json\r\n"
                                       "Content-Length: {}\r\nConnection: close\r\n\r\n{}",
                                       body.size(), body));
  });
  bench.shell(kProvider);
  Bench::make_files(".", bench.rounds(5000), 4000);
  const std::string turns = std::to_string(bench.rounds(1000));
  bench.shell(
      "$S run -d --name none --provider local; $S run -d --name many --provider local "
      "--keep-turns");
  bench.run({bench.stockade, "exec", "none", "--", "python3", "-c", kAgent, turns});
  const double taken =
      bench.time({bench.stockade, "exec", "many", "--", "python3", "-c", kAgent, turns, "call"});
  say(format("\n{} turns took {:.0f} ms", turns, taken));
  const auto search = [&](const char* name, const char* command, const std::string& task) {
    return bench.way(name, {bench.stockade, command, task, "--", "sh", "-c", "! grep -r absent ."});
  };
  const std::string checkpoint = first_line(bench.run({bench.stockade, "checkpoint", "none"}));
  sync();
  const std::vector<double> times =
      Bench::compare("Searching a task's files",
                     {search("in a task with no turns", "exec", "none"),
                      search("in a task with 1,000", "exec", "many"),
                      search("in a fork of the one with none", "fork", checkpoint),
                      search("in a fork of the last turn", "fork", "many@" + turns)},
                     bench.rounds(11), 100);
  bench.shell("$S cancel none many");
  bench.score({"Read after 1,000 turns", "times with none", times[1] / times[0], 1.2});
  bench.score({"Read in a fork of the last", "times with none", times[3] / times[2], 1.2});
}

}  // namespace stockade::test
