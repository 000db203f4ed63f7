#include "cli/run/prompt.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/console.h"
#include "base/text.h"
#include "engine/tasks/questions.h"
#include "protocol/control.h"

namespace stockade::cli {

void Prompt::say(const std::string& text) const {
  write_all(terminal_.screen(), text);
}

void Prompt::show(const std::optional<protocol::Question>& question) {
  if (std::exchange(number_, std::nullopt)) say("(no longer asked)\n");
  if (!question) return;
  const std::string& kind = question->kind;
  const std::string news =
      (kind == "private" ? "the task has opened a private file, and asks to send to "
                         : "the task asks for ") +
      question->target;
  if (!terminal_.stdio().is_terminal[0] || !terminal_.is_in_foreground())
    return tell(news, format("stockade grant {0}, or stockade deny {0}", question->id));

  number_ = question->number;
  terminal_.restore();
  // The task may have left an escape sequence half sent, or made text invisible. These codes cancel
  // the sequence, reset the colours, the character set and wrapping, and clear the screen below.
  say(format("\x18\x1b[0m\x0f\x1b(B\x1b[?7h\r\n\x1b[Jstockade: {}\r\nAllow it{}? ", printable(news),
             is_among(kind, "request push tool") ? " once" : " until the task ends"));
  tcflush(STDIN_FILENO, TCIFLUSH);  // What was typed ahead was not meant as an answer.
  say("[y/N] ");
}

void Prompt::read_answer() {
  std::array<char, 256> line;
  const ssize_t size = read(STDIN_FILENO, line.data(), line.size());
  const std::string answer =
      lower_case(trim({line.data(), static_cast<size_t>(std::max<ssize_t>(size, 0))}));
  protocol::send(supervisor_,
                 protocol::request::Answer{
                     .question = std::exchange(number_, std::nullopt).value(),
                     .granted = answer == "y" || answer == "yes",
                     .by = engine::operator_name(Caller::of_this_process()) + ", at the terminal"});
}

}  // namespace stockade::cli
