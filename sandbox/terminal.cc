#include "sandbox/terminal.h"

#include <cstdlib>

#include "base/error.h"

namespace stockade::sandbox {

Terminal open_terminal(const protocol::Stdio& stdio) {
  Fd master = open_at(AT_FDCWD, "/dev/pts/ptmx", O_RDWR | O_NOCTTY | O_NONBLOCK);
  check(unlockpt(master.get()), "unlock a terminal");
  Fd slave(check(ioctl(master.get(), TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC), "open a pty"));
  check(tcsetattr(slave.get(), TCSANOW, &stdio.modes), "set the terminal's modes");
  check(ioctl(slave.get(), TIOCSWINSZ, &stdio.size), "set the terminal's size");
  // Otherwise nobody types there, and a program that opened /dev/tty would wait for ever.
  if (stdio.is_terminal[0]) check(ioctl(slave.get(), TIOCSCTTY, 0), "take the terminal");
  return {std::move(master), std::move(slave)};
}

}  // namespace stockade::sandbox
