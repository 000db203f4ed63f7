#include "cli/terminal/keyboard.h"

#include <sys/epoll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <tuple>

#include "base/error.h"

namespace stockade::cli {
namespace {

constexpr size_t kPtyInputSize = 4095;
constexpr char kDetachKey = '\x1d';  // Ctrl-]

}  // namespace

KeyboardRelay::KeyboardRelay(CallerTerminal& terminal, Fd master, Pty pty)
    : terminal_(terminal), master_(std::move(master)), pty_(pty) {
  set_nonblocking(master_.get());
  if (!terminal_.is_interactive()) {
    slave_ = open_slave();
    events_ = Fd(check(epoll_create1(EPOLL_CLOEXEC), "watch the task's terminal"));
    // The kernel wakes the master's writers on a read, and the slave's on a change of modes.
    epoll_event edge{EPOLLOUT | EPOLLET, {}};
    for (const int end : {master_.get(), slave_.get()})
      epoll_ctl(events_.get(), EPOLL_CTL_ADD, end, &edge);
    terminal_.follow(duplicate(master_.get()));
  }
  advance();
}

// Returns no descriptor if the task has made its pty exclusive. A line then counts as read as soon
// as it is written.
Fd KeyboardRelay::open_slave() const {
  return Fd(ioctl(master_.get(), TIOCGPTPEER, O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC));
}

termios KeyboardRelay::task_modes() const {
  termios modes{};
  tcgetattr(master_.get(), &modes);
  return modes;
}

InputRelay::Interest KeyboardRelay::interest() const {
  if (has_ended_) return {};
  const pollfd events{events_.get(), POLLIN, 0};
  if (is_blocked_) return {.second = events, .timeout_ms = kLookAgainMs};
  if (is_full_) return {{master_.get(), POLLOUT, 0}, events};
  return {{STDIN_FILENO, POLLIN, 0}, events, source_.held().empty() ? -1 : 0};
}

void KeyboardRelay::advance() {
  if (has_ended_) return;
  std::array<epoll_event, 2> seen{};
  if (events_) epoll_wait(events_.get(), seen.data(), seen.size(), 0);
  terminal_.take_keys();
  // Reading from the background would stop this process, whether or not the task wants input.
  is_blocked_ = !CallerTerminal::is_in_foreground();
  if (is_blocked_) return;
  if (terminal_.is_interactive()) return pass_keys();
  is_blocked_ = is_readable(slave_.get()) || is_pager_reading();
  if (is_blocked_) return;
  source_.take(std::exchange(offer_, {}));
  pass_line();
}

// A pager on the same terminal asks for single keys, while the task takes only lines.
bool KeyboardRelay::is_pager_reading() const {
  return terminal_.has_lost_line_editing() && (task_modes().c_lflag & ICANON) != 0;
}

void KeyboardRelay::pass_keys() {
  const std::optional<std::string_view> keys = source_.peek(kPtyInputSize);
  if (!keys) return;
  if (keys->empty()) return pass_end();
  if (pty_ == Pty::kAttached && *keys == std::string(1, kDetachKey)) {
    was_asked_to_leave_ = has_ended_ = true;
    return;
  }
  const ssize_t count = write(master_.get(), keys->data(), keys->size());
  is_full_ = count < 0;
  if (count < 0) {
    has_ended_ = errno != EAGAIN;
    return;
  }
  remember(keys->substr(0, count));
  source_.take(keys->substr(0, count));
}

void KeyboardRelay::remember(std::string_view keys) {
  const termios& modes = terminal_.stdio().modes;
  typed_.clear();
  for (const char key : keys) {
    for (const int special : {VINTR, VSUSP}) {
      if (key == static_cast<char>(modes.c_cc[special])) typed_.insert(special);
    }
  }
  has_passed_keys_ = true;
}

void KeyboardRelay::pass_line() {
  std::optional<std::string_view> bytes = source_.peek(kPtyInputSize);
  if (!bytes) return;
  if (bytes->empty()) return pass_end();
  termios modes = task_modes();
  // The caller's terminal has echoed and edited the line, so the pty must not. Turning its echo off
  // instead would hide that the task does so for a password.
  if (pty_ == Pty::kOwn && !terminal_.is_simulated() &&
      (modes.c_lflag & (ECHO | EXTPROC)) == ECHO) {
    modes.c_lflag |= EXTPROC;
    tcsetattr(master_.get(), TCSANOW, &modes);
  }
  if (const size_t end = bytes->find('\n'); end != std::string::npos)
    bytes = bytes->substr(0, end + 1);
  const ssize_t count = write(master_.get(), bytes->data(), bytes->size());
  if (count < 0) has_ended_ = errno != EAGAIN;
  offer_ = bytes->substr(0, std::max<ssize_t>(count, 0));
  is_blocked_ = true;
}

void KeyboardRelay::pass_end() {
  has_ended_ = isatty(STDIN_FILENO) != 1;  // Otherwise it was Ctrl-D, and not a hang-up.
  if (has_ended_ && !terminal_.is_simulated()) return;
  // A pipe may end in mid-line, and the first end-of-file character then only flushes that line.
  const std::string ends(has_ended_ ? 2 : 1, static_cast<char>(task_modes().c_cc[VEOF]));
  std::ignore = write(master_.get(), ends.data(), ends.size());
}

void KeyboardRelay::discard_unread() {
  if (terminal_.is_interactive() || isatty(STDIN_FILENO) != 1) return;
  tcflush(slave_.get(), TCIFLUSH);
  offer_.clear();
  source_.take(source_.held());
}

std::string KeyboardRelay::take_unread() {
  if (!slave_) slave_ = open_slave();
  termios modes = task_modes();
  modes.c_lflag &= ~ICANON;  // Or an unfinished line could not be read.
  tcsetattr(master_.get(), TCSANOW, &modes);
  std::string unread(kPtyInputSize, '\0');
  unread.resize(std::max<ssize_t>(read(slave_.get(), unread.data(), unread.size()), 0));
  return unread;
}

bool KeyboardRelay::finish() {
  has_ended_ = true;
  const std::string unread = offer_.empty() && !has_passed_keys_ ? "" : take_unread();
  source_.take(offer_.substr(0, offer_.size() - std::min(offer_.size(), unread.size())));
  if (isatty(STDIN_FILENO) != 1 || was_asked_to_leave_) return false;
  return (unread + source_.held()).find_first_of("\r\n") != std::string::npos;
}

}  // namespace stockade::cli
