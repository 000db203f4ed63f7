#include "client/terminal.h"

#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"

namespace stockade {

Stdio plain_terminal() {
  Stdio stdio{.is_terminal = {true, true, true}, .one_output = true, .size = {24, 80}};
  termios& modes = stdio.modes;
  modes.c_iflag = ICRNL | IXON | IUTF8;
  modes.c_oflag = OPOST | ONLCR;
  modes.c_cflag = CS8 | CREAD | B38400;
  modes.c_lflag = ISIG | ICANON | IEXTEN | ECHO | ECHOE | ECHOK | ECHOCTL | ECHOKE;
  for (const auto& [key, byte] : {std::pair{VINTR, CINTR},
                                  {VQUIT, CQUIT},
                                  {VERASE, CERASE},
                                  {VKILL, CKILL},
                                  {VEOF, CEOF},
                                  {VSUSP, CSUSP},
                                  {VWERASE, CWERASE},
                                  {VMIN, 1}}) {
    modes.c_cc[key] = byte;
  }
  return stdio;
}

CallerTerminal::CallerTerminal(bool pretend) {
  if (pretend && (isatty(STDIN_FILENO) != 1 || isatty(STDOUT_FILENO) != 1)) {
    stdio_ = plain_terminal();
    screen_ = STDOUT_FILENO;
    is_pretence_ = true;
    return;
  }
  for (const int fd : {STDIN_FILENO, STDERR_FILENO, STDOUT_FILENO}) {
    stdio_.is_terminal.at(fd) = isatty(fd) == 1;
    if (stdio_.is_terminal.at(fd)) screen_ = fd;
  }
  const struct stat output = status_of(STDOUT_FILENO);
  const struct stat error = status_of(STDERR_FILENO);
  stdio_.one_output = output.st_dev == error.st_dev && output.st_ino == error.st_ino;
  if (screen_ < 0) return;

  check(tcgetattr(screen_, &stdio_.modes), "read the terminal's modes");
  check(ioctl(screen_, TIOCGWINSZ, &stdio_.size), "read the terminal's size");
  if (!is_interactive()) {  // The caller's terminal does these, and once is enough.
    stdio_.modes.c_lflag &= ~(ECHO | ECHONL);
    stdio_.modes.c_oflag &= ~OPOST;
  }
}

// A terminal that does not control this process has no foreground to wait for.
bool CallerTerminal::is_in_foreground() const {
  const pid_t foreground = tcgetpgrp(STDIN_FILENO);
  return foreground <= 0 || foreground == getpgrp();
}

void CallerTerminal::take_keys() {
  termios modes{};
  if (saved_ || !is_interactive() || !is_in_foreground() || tcgetattr(STDIN_FILENO, &modes) < 0)
    return;
  saved_ = modes;
  cfmakeraw(&modes);
  tcsetattr(STDIN_FILENO, TCSANOW, &modes);
}

void CallerTerminal::restore() {
  if (saved_ && is_in_foreground()) tcsetattr(STDIN_FILENO, TCSANOW, &*saved_);
  saved_.reset();
}

void CallerTerminal::copy_size_to(int pty) const {
  winsize size{};
  if (ioctl(screen_, TIOCGWINSZ, &size) == 0) ioctl(pty, TIOCSWINSZ, &size);
}

}  // namespace stockade
