// Measures what the audit costs, beside strace. Usage: audit_bench STOCKADE [ROUNDS]

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <thread>

#include "common/digest.h"
#include "common/error.h"
#include "common/path.h"
#include "common/tree.h"
#include "tests/support/child.h"

namespace stockade::test {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kFiles = 25'000;
constexpr const char* kSource =
    "#include <map>\n#include <regex>\nint main() { return std::regex_match(\"a\", "
    "std::regex(\"b\")); }\n";

constexpr const char* kMillionFiles = R"(if 1:
  import os
  for i in range(1000000): os.close(os.open(f"/dev/shm/some-file-of-a-project-{i}.txt", os.O_CREAT | os.O_WRONLY))
  print("done", flush=True); input())";

class Bench {
 public:
  Bench(std::string stockade, int rounds) : stockade_(std::move(stockade)), rounds_(rounds) {
    make_directories(base_ + "/workspace", 0755);
  }
  Bench(const Bench&) = delete;
  Bench& operator=(const Bench&) = delete;
  ~Bench() {
    try {
      run({stockade_, "show", "last"});  // It waits for the seal.
      remove_tree(open_at(AT_FDCWD, parent_path(base_), O_PATH).get(), base_name(base_));
    } catch (const Error& error) {
      std::puts(error.what());
    }
  }

  bool measure_reading() {
    run({"python3", "-c",
         format(
             "import os\nfor i in range({}):\n os.makedirs(f'tree/{{i // 100}}', exist_ok=True); "
             "open(f'tree/{{i // 100}}/{{i}}.txt', 'w').write('some text\\n' * 400)",
             kFiles)});
    sync();
    return compare(format("Reading {} files", kFiles), {"sh", "-c", "! grep -r absent tree"}, 1.10);
  }

  bool measure_compiling() {
    create_file(AT_FDCWD, base_ + "/workspace/a.cc", kSource, 0644);
    return compare("Compiling", {"sh", "-c", "g++ -O1 a.cc -o a && rm a"}, 1.03);
  }

  bool measure_memory() {
    Child task(launch({stockade_, "run", "--", "python3", "-c", kMillionFiles}));
    task.await_output("done");
    const double peak = std::stod(status_field(children_of(task.pid()).at(0), "VmHWM")) / 1024;
    task.finish("\n");
    const std::string overview = run({stockade_, "audit", "last"});
    std::puts(format("1,000,000 files: the supervisor peaks at {:.0f} MiB (target: under 128)\n{}",
                     peak, overview)
                  .c_str());
    return peak < 128 && overview.find("is complete") != std::string::npos;
  }

 private:
  Launch launch(const Words& command) const {
    return {command,
            {"PATH=/usr/bin:/bin", "HOME=/root", format("STOCKADE_HOME={}/state", base_)},
            base_ + "/workspace"};
  }

  std::string run(const Words& command) const {
    const Outcome outcome = Child(launch(command)).finish();
    if (outcome.code != 0) throw Error(outcome.all());
    return outcome.out;
  }

  // The ways take turns, and each round's ratio is to the native time of that round.
  bool compare(const std::string& title, const Words& work, double target) const {
    const auto task = [&](const char* mode, const char* level) {
      return Words{stockade_, "run", "--mode", mode, "--audit", level, "--"};
    };
    const std::vector<std::pair<const char*, Words>> ways = {
        {"native", {}},
        {"in place, audit basic", task("in-place", "basic")},
        {"in place, audited", task("in-place", "files")},
        {"on a copy, audit basic", task("copy", "basic")},
        {"on a copy, audited", task("copy", "files")},
        {"on a copy, audit trace", task("copy", "trace")},
        {"strace --seccomp-bpf",
         {"strace", "-f", "--seccomp-bpf", "-y", "-e", "trace=openat,execve", "-o",
          base_ + "/trace"}}};
    std::vector<std::vector<double>> figures(ways.size());
    for (int round = 0; round < rounds_; ++round) {
      for (size_t way = 0; way < ways.size(); ++way) {
        std::this_thread::sleep_for(std::chrono::milliseconds(200));
        const Clock::time_point began = Clock::now();
        run(ways[way].second + work);
        const double ms = std::chrono::duration<double, std::milli>(Clock::now() - began).count();
        figures[way].push_back(way == 0 ? ms : ms / figures[0].back());
      }
    }
    std::puts(format("{} (target, audited: at most {:.2f} times native)", title, target).c_str());
    for (size_t way = 0; way < ways.size(); ++way) {
      std::ranges::sort(figures[way]);
      std::puts(format("  {:<24}{:>8.2f} {}", ways[way].first, figures[way][rounds_ / 2],
                       way == 0 ? "ms" : "times")
                    .c_str());
    }
    return std::max(figures[2][rounds_ / 2], figures[4][rounds_ / 2]) <= target;
  }

  std::string base_ = "/var/tmp/stockade-bench-" + hex(random_bytes(4));
  std::string stockade_;
  int rounds_;
};

}  // namespace
}  // namespace stockade::test

int main(int argc, char** argv) {
  try {
    if (argc < 2) throw stockade::Error("usage: audit_bench STOCKADE [ROUNDS]");
    stockade::test::Bench bench(argv[1], argc > 2 ? std::stoi(argv[2]) : 11);
    bool met = bench.measure_reading();
    met = bench.measure_compiling() && met;
    return bench.measure_memory() && met ? 0 : 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "audit_bench: %s\n", error.what());
    return 2;
  }
}
