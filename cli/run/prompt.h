#pragma once

#include <poll.h>

#include <optional>
#include <string>

#include "base/os/channel.h"
#include "cli/terminal/terminal.h"

namespace stockade::cli {

// Puts a task's question to the caller. While it is up, the keyboard is not the task's.
class Prompt {
 public:
  Prompt(Channel& supervisor, CallerTerminal& terminal)
      : supervisor_(supervisor), terminal_(terminal) {}

  // Null withdraws it.
  void show(const Value& question);
  bool is_up() const { return number_.has_value(); }
  void read_answer();

 private:
  void say(const std::string& text) const;

  Channel& supervisor_;
  CallerTerminal& terminal_;
  std::optional<int64_t> number_;
};

// Who is answering, for the journal.
std::string operator_name(const Caller& caller);

}  // namespace stockade::cli
