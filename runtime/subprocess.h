#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/os/process.h"

// The programs that tools, hooks and services are made of.
namespace stockade::runtime {

using Words = std::vector<std::string>;

inline Words in_shell(const std::string& command) {
  return {"/bin/sh", "-c", command};
}

struct Subprocess {
  Words words;
  std::string input;
  std::map<std::string, std::string> variables;
  bool keeps_errors_apart = false;  // They then go where the loop's own do.
};

// In a session of its own, with the descriptors given and none of the loop's.
Process spawn(const Subprocess& program, int input, int output);

struct Ending {
  std::string output;  // Less its middle, past 2 MiB.
  Exit exit;
  bool timed_out = false;

  bool is_success() const { return exit.code == 0; }
  std::string described() const;  // The output, and how it ended.
};

// What it starts in the background runs on, unless it times out.
Ending run(const Subprocess& program, std::chrono::milliseconds patience);

// A program that runs while the loop goes on. It is killed with this object.
class Background {
 public:
  explicit Background(const Subprocess& program);
  ~Background();

  int fd() const { return process_->fd(); }  // Readable once it has ended.
  bool has_ended() const;
  void stop();
  // What it has printed since the last time, and how it stands.
  std::string news();

 private:
  struct Output;
  std::shared_ptr<Output> output_;
  std::unique_ptr<Process> process_;
};

}  // namespace stockade::runtime
