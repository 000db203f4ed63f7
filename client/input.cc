#include "client/input.h"

#include <unistd.h>

#include <array>
#include <tuple>

namespace stockade {

InputRelay::InputRelay(CallerTerminal& terminal, Fd sink, Fd unread)
    : terminal_(terminal), sink_(std::move(sink)), unread_(std::move(unread)) {
  set_nonblocking(sink_.get());
  advance(false);
}

pollfd InputRelay::interest() const {
  if (!sink_ || in_background_) return {-1, 0, 0};
  return pending_.empty() ? pollfd{STDIN_FILENO, POLLIN, 0} : pollfd{sink_.get(), POLLOUT, 0};
}

void InputRelay::advance(bool is_ready) {
  if (terminal_.stdio().is_terminal[0]) {
    // Reading from the background would stop this process, whether or not the task wants input.
    in_background_ = !terminal_.is_in_foreground();
    terminal_.take_keys();
  }
  if (!is_ready || in_background_) return;
  if (pending_.empty()) read_some();
  if (pending_.empty()) return;
  const ssize_t count = write(sink_.get(), pending_.data(), pending_.size());
  if (count >= 0) pending_.erase(0, count);
  if (count < 0 && errno != EAGAIN) sink_.close();
}

void InputRelay::read_some() {
  std::array<char, 65536> chunk;
  const ssize_t count = read(STDIN_FILENO, chunk.data(), chunk.size());
  if (count > 0) {
    pending_.assign(chunk.data(), count);
    if (!terminal_.is_interactive()) return;
    typed_.clear();
    for (const int key : {VINTR, VSUSP}) {
      if (pending_.find(static_cast<char>(terminal_.stdio().modes.c_cc[key])) != std::string::npos)
        typed_.insert(key);
    }
  } else if (count == 0 && terminal_.stdio().is_terminal[0] && isatty(STDIN_FILENO) == 1) {
    pending_ = static_cast<char>(terminal_.stdio().modes.c_cc[VEOF]);  // Ctrl-D, not a hang-up.
  } else if (count == 0 && terminal_.is_pretence()) {
    const std::string ends(2, CEOF);  // The first may only end a line.
    std::ignore = write(sink_.get(), ends.data(), ends.size());
    sink_.close();
  } else if (count == 0 || errno != EAGAIN) {
    sink_.close();
  }
}

void InputRelay::give_back_unread() const {
  int in_pipe = 0;
  if (!unread_ || ioctl(unread_.get(), FIONREAD, &in_pipe) < 0) return;
  const auto unread = static_cast<off_t>(in_pipe + pending_.size());
  if (unread > 0) lseek(STDIN_FILENO, -unread, SEEK_CUR);
}

}  // namespace stockade
