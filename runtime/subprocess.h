#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/os/process.h"

// Runs the programs behind tools, hooks, checks and services.
namespace stockade::runtime {

using Words = std::vector<std::string>;

inline Words in_shell(const std::string& command) {
  return {"/bin/sh", "-c", command};
}

// A program to run inside the task.
struct Subprocess {
  Words words;
  std::string input;
  std::map<std::string, std::string> variables;
  bool inherits_stderr = false;  // Otherwise stderr goes with stdout.
};

// Starts `program` in a session of its own, with these descriptors as its stdin and stdout.
Process spawn(const Subprocess& program, int input, int output);

// How a Subprocess ended, and what it printed.
struct ProcessResult {
  std::string output;  // Past about 2 MiB, the middle is dropped.
  Exit exit;
  bool timed_out = false;

  bool is_success() const { return exit.code == 0; }
  std::string described() const;  // The output, and a last line such as "[exit code 1]".
};

// Runs `program` to its end. At a timeout its whole process group is killed. Otherwise the
// processes that it left in the background run on.
ProcessResult run(const Subprocess& program, std::chrono::milliseconds timeout);

// A program that runs beside the loop. Its process group is killed with this object.
class BackgroundProcess {
 public:
  explicit BackgroundProcess(const Subprocess& program);
  ~BackgroundProcess();

  int fd() const { return process_->fd(); }  // Readable once it has ended.
  bool has_ended() const;
  void stop();
  // Returns what the program has printed since the last call, and a line that says whether it has
  // ended.
  std::string report();

 private:
  struct Output;
  std::shared_ptr<Output> output_;
  std::unique_ptr<Process> process_;
};

}  // namespace stockade::runtime
