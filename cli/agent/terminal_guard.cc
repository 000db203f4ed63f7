#include "cli/agent/terminal_guard.h"

#include <termios.h>
#include <unistd.h>

#include <tuple>
#include <utility>

namespace stockade::cli {
namespace {

// With a session of its own, it is spared a signal to the job, and may write from the background.
int guard_terminal(int reader, const termios& usual) {
  close_all_but({reader});
  setsid();
  std::string undoing;
  for_each_line(reader, [&](const std::string& line) { undoing = line; });
  if (undoing.empty()) return 0;
  termios now{};
  // A shell may have set modes of its own already.
  if (tcgetattr(STDIN_FILENO, &now) == 0 && (now.c_lflag & ISIG) == 0)
    tcsetattr(STDIN_FILENO, TCSANOW, &usual);
  write_all(STDOUT_FILENO, undoing);
  return 0;
}

Process start_terminal_guard(const Pipe& pipe) {
  termios usual{};
  tcgetattr(STDIN_FILENO, &usual);
  return Process::start([&] { return guard_terminal(pipe.reader.get(), usual); });
}

}  // namespace

TerminalGuard::TerminalGuard(Pipe pipe)
    : writer_(std::move(pipe.writer)), process_(start_terminal_guard(pipe)) {}

void TerminalGuard::set_undoing(const std::string& sequences) {
  if (sequences == undoing_) return;
  undoing_ = sequences;
  const std::string line = sequences + "\n";
  std::ignore = write(writer_.get(), line.data(), line.size());
}

}  // namespace stockade::cli
