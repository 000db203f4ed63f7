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
