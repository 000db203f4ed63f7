// Measures Stockade beside bubblewrap, in one run. Usage: bench STOCKADE [ROUNDS]

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <thread>

#include "common/digest.h"
#include "common/error.h"
#include "common/path.h"
#include "common/text.h"
#include "common/tree.h"
#include "tests/support/child.h"

namespace stockade::test {
namespace {

using Clock = std::chrono::steady_clock;

void say(const std::string& line) {
  std::puts(line.c_str());
}

double milliseconds_to_run(const Words& command, const Words& environment) {
  const std::vector<char*> arguments = exec_array(command);
  const std::vector<char*> variables = exec_array(environment);
  pid_t pid = 0;
  int status = -1;
  const Clock::time_point began = Clock::now();
  if (posix_spawn(&pid, arguments[0], nullptr, nullptr, arguments.data(), variables.data()) == 0) {
    waitpid(pid, &status, 0);
  }
  if (status != 0) throw Error(format("{} failed", join(command, " ")));
  return std::chrono::duration<double, std::milli>(Clock::now() - began).count();
}

double quantile(std::vector<double> samples, size_t percent) {
  std::ranges::sort(samples);
  return samples.at((samples.size() - 1) * percent / 100);
}

// The two take turns, with a pause, so that neither pays for the other's teardown.
bool compare_starts(const std::string& stockade, const std::string& workspace,
                    const Words& environment, int rounds) {
  constexpr double kTarget = 1.5;
  const Words ours = {stockade, "run", "--", "true"};
  const Words theirs = {"/usr/bin/bwrap", "--unshare-all", "--die-with-parent",
                        "--new-session",  "--ro-bind",     "/usr",
                        "/usr",           "--symlink",     "usr/bin",
                        "/bin",           "--symlink",     "usr/lib",
                        "/lib",           "--symlink",     "usr/lib64",
                        "/lib64",         "--proc",        "/proc",
                        "--dev",          "/dev",          "--tmpfs",
                        "/tmp",           "--bind",        workspace,
                        workspace,        "true"};
  std::array<std::vector<double>, 2> samples;
  for (int round = 0; round < 2 * rounds; ++round) {
    std::this_thread::sleep_for(std::chrono::milliseconds(15));
    samples.at(round % 2).push_back(milliseconds_to_run(round % 2 ? theirs : ours, environment));
  }
  say(format("Start and exit of true, {} runs each\n{:<14}{:>10}{:>10}", rounds, "", "median",
             "99th"));
  for (const int side : {0, 1}) {
    say(format("  {:<12}{:>7.2f} ms{:>7.2f} ms", side ? "bubblewrap" : "stockade",
               quantile(samples.at(side), 50), quantile(samples.at(side), 99)));
  }
  const double ratio = quantile(samples[0], 50) / quantile(samples[1], 50);
  say(format("  ratio {:.2f} (target: at most {})", ratio, kTarget));
  return ratio <= kTarget;
}

double proportional_mib(pid_t pid) {
  const std::string rollup = read_file(AT_FDCWD, format("/proc/{}/smaps_rollup", pid));
  return std::stod(rollup.substr(rollup.find("\nPss:") + 5)) / 1024;
}

bool measure_idle(const std::string& stockade, const std::string& workspace,
                  const Words& environment, int count) {
  constexpr double kTarget = 4;
  std::vector<Child> tasks;
  for (int i = 0; i < count; ++i) {
    tasks
        .emplace_back(
            Launch{{stockade, "run", "--", "sh", "-c", "echo ready; cat"}, environment, workspace})
        .await_output("ready");
  }
  double total = 0;
  for (const Child& task : tasks) {
    const pid_t supervisor = children_of(task.pid()).at(0);
    for (const pid_t pid : {task.pid(), supervisor, children_of(supervisor).at(0)})
      total += proportional_mib(pid);
  }
  for (Child& task : tasks) task.finish();
  say(format("Client, supervisor and init of {} idle: {:.2f} MiB a task (target: at most {})",
             count, total / count, kTarget));
  return total / count <= kTarget;
}

// The median of each of several commands, which take turns.
std::vector<double> medians(const std::vector<Launch>& commands, int rounds) {
  std::vector<std::vector<double>> samples(commands.size());
  for (int round = 0; round < rounds; ++round) {
    for (size_t i = 0; i < commands.size(); ++i) {
      std::this_thread::sleep_for(std::chrono::milliseconds(15));
      const Clock::time_point began = Clock::now();
      if (const Outcome outcome = Child(commands[i]).finish(); outcome.code != 0)
        throw Error(outcome.all());
      samples[i].push_back(std::chrono::duration<double, std::milli>(Clock::now() - began).count());
    }
  }
  std::vector<double> middle;
  middle.reserve(samples.size());
  for (const std::vector<double>& times : samples) middle.push_back(quantile(times, 50));
  return middle;
}

bool measure_scale(const std::string& stockade, const std::string& base, int rounds) {
  const auto in = [&](const char* workspace, const char* state, const std::string& script) {
    return Launch{{"sh", "-ec", script},
                  {"PATH=/usr/bin:/bin", "HOME=/root", "S=" + stockade,
                   format("STOCKADE_HOME={}/{}", base, state)},
                  join_path(base, workspace)};
  };
  const auto start = [&](const char* workspace, const char* state) {
    Launch launch = in(workspace, state, "");
    launch.arguments = {stockade, "run", "--", "true"};
    return launch;
  };
  const auto fill = [](int directories) {
    return format("for d in $(seq {}); do mkdir $d; (cd $d; seq 100 | xargs touch); done",
                  directories);
  };
  for (const char* name : {"small", "large"}) make_directories(join_path(base, name), 0755);
  medians({in("small", "few", fill(1)), in("large", "few", fill(1000)),
           in("small", "few", "seq 10 | xargs -I. $S run -- true")},
          1);
  for (int batch = 0; batch < 10; ++batch)
    medians({in("small", "many", "seq 1000 | xargs -P4 -I. $S run -- true")}, 1);
  sync();

  const double listing = medians({in("small", "many", "$S ps -a | wc -l | grep -qx 10001")}, 5)[0];
  const std::vector<double> starts = medians(
      {start("small", "few"), start("large", "few"), start("small", "many")}, rounds / 6 + 1);
  say(
      format("Start with 100 files and 10 stored tasks: {:.2f} ms; with 100,000 files, {:.2f} "
             "times that; with 10,000 tasks, {:.2f}",
             starts[0], starts[1] / starts[0], starts[2] / starts[0]));
  say(format("ps -a of 10,000 tasks: {:.0f} ms (target: under 1000)", listing));

  // Of live tasks, so that making the change list is counted.
  std::vector<Launch> diffs;
  for (const auto& [workspace, count] :
       {std::pair{"small", 100}, {"large", 100}, {"large", 1000}, {"large", 10'000}}) {
    const std::string name = format("{}{}", workspace, count);
    medians({in(workspace, "few",
                format("$S run --detach --name {0} --label bench=1; $S exec {0} -- sh -c 'seq -f "
                       "new%g {1} | xargs touch'",
                       name, count))},
            1);
    diffs.push_back(in(workspace, "few", "exec $S diff " + name));
  }
  const std::vector<double> times = medians(diffs, 7);
  medians({in("small", "few", "$S cancel --label bench")}, 1);
  say(
      format("diff of 100 changes among 100 files: {:.1f} ms; among 100,000 files, of 100, 1,000 "
             "and 10,000 changes: {:.1f}, {:.1f} and {:.1f} ms",
             times[0], times[1], times[2], times[3]));
  return std::max(starts[1], starts[2]) < 1.2 * starts[0] && listing < 1000 &&
         times[1] < 1.5 * times[0] && times[3] < 12 * times[2];
}

int run(const std::string& stockade, int rounds) {
  const std::string base = "/var/tmp/stockade-bench-" + hex(random_bytes(4));
  const std::string workspace = base + "/workspace";
  make_directories(workspace, 0755);
  check(chdir(workspace.c_str()), "enter {}", workspace);
  const Words environment = {"PATH=/usr/bin:/bin", "HOME=/root",
                             "STOCKADE_HOME=" + base + "/state"};

  bool met = compare_starts(stockade, workspace, environment, rounds);
  measure_idle(stockade, workspace, environment, 1);  // It bears all of the programs' shared code.
  met = measure_idle(stockade, workspace, environment, 50) && met;
  met = measure_scale(stockade, base, rounds) && met;
  eventually([&] {
    return list_directory(open_at(AT_FDCWD, base + "/state/live", O_PATH).get()).empty();
  });
  remove_tree(open_at(AT_FDCWD, parent_path(base), O_PATH).get(), base_name(base));
  return met ? 0 : 1;
}

}  // namespace
}  // namespace stockade::test

int main(int argc, char** argv) {
  try {
    if (argc < 2) throw stockade::Error("usage: bench STOCKADE [ROUNDS]");
    return stockade::test::run(argv[1], argc > 2 ? std::stoi(argv[2]) : 300);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "bench: %s\n", error.what());
    return 2;
  }
}
