#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/os/fd.h"
#include "base/os/process.h"
#include "base/value.h"

namespace stockade::test {

using Words = std::vector<std::string>;
Words operator+(Words left, const Words& right);

struct Outcome {
  int code = -1;  // As a shell gives it: 128 + N for a signal.
  std::string out;
  std::string err;
  Value result;  // Of a task, from --result.

  std::string status() const { return result["status"].text(); }
  std::string all() const { return out + err; }
};
std::ostream& operator<<(std::ostream& stream, const Outcome& outcome);

struct Launch {
  Words arguments;
  Words environment;
  std::string directory = "/";
  std::function<void()> prepare;  // Runs in the child, last before the exec.
};

// A program with pipes for its stdio. Waiting too long for it throws, so a hang is a failure.
class Child {
 public:
  explicit Child(const Launch& launch);

  pid_t pid() const { return process_->pid(); }
  void kill(int signal) const { process_->kill(signal); }
  // Reads stdout until it holds `text`, and returns all of it so far.
  const std::string& await_output(const std::string& text);
  void close_output() { out_.close(); }
  // Feeds it `input`, closes its stdin, and waits for the end of its output.
  const Outcome& read_to_end(std::string_view input = {});
  // The same, and then waits for its own end.
  Outcome finish(std::string_view input = {});

 private:
  void exchange(std::string_view& input);

  Fd in_;
  Fd out_;
  Fd err_;
  std::unique_ptr<Process> process_;
  Outcome outcome_;
};

// Long, because an emulated machine is slow.
inline constexpr int kPatienceMs = 180'000;

// Polls until `condition` holds. False if it has not within `seconds`.
bool eventually(const std::function<bool()>& condition, int seconds = 30);

std::vector<pid_t> children_of(pid_t parent);
// The start of a process's name; empty if it has gone.
std::string name_of(pid_t pid);
// A line of /proc/PID/status.
std::string status_field(pid_t pid, const std::string& field);

}  // namespace stockade::test
