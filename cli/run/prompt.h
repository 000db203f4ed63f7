#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/os/channel.h"
#include "cli/terminal/terminal.h"
#include "protocol/control.h"

namespace stockade::cli {

// Asks the caller, at the terminal, whether to grant what a task wants. While a question is shown,
// the task must not be given the keyboard.
class Prompt {
 public:
  Prompt(Channel& supervisor, CallerTerminal& terminal)
      : supervisor_(supervisor), terminal_(terminal) {}

  // Replaces the question that is shown, or only withdraws it. If the terminal cannot be read,
  // this tells how to answer from another one.
  void show(const std::optional<protocol::Question>& question);
  bool is_up() const { return number_.has_value(); }
  // Reads a line from stdin, and sends the supervisor the answer to the question that is shown.
  void read_answer();

 private:
  void say(const std::string& text) const;

  Channel& supervisor_;
  CallerTerminal& terminal_;
  std::optional<int64_t> number_;
};

}  // namespace stockade::cli
