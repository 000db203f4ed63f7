#include "engine/scratch_directory.h"

#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/digest.h"
#include "base/os/fd.h"
#include "base/os/tree.h"
#include "base/path.h"

namespace stockade::engine {

ScratchDirectory::ScratchDirectory(const Context& context, Caller owner)
    : notify_(context.notify),
      owner_(std::move(owner)),
      path_("/var/tmp/stockade-" + hex(random_bytes(8))),
      remover_(start_remover()) {
  const AsCaller as_owner(owner_);
  make_directory(AT_FDCWD, path_, S_IRWXU);
}

ScratchDirectory::~ScratchDirectory() {
  try {
    remove();
  } catch (const Error& error) {
    notify_({error.what(), error.cure()});
  }
}

void ScratchDirectory::remove() const {
  const AsCaller as_owner(owner_);
  remove_tree(open_at(AT_FDCWD, parent_path(path_), O_PATH).get(), base_name(path_));
}

// It keeps no stream or lock of its parent's, and a signal to the parent's group does not reach it.
Process ScratchDirectory::start_remover() const {
  const Fd parent(check(syscall(SYS_pidfd_open, getpid(), 0), "open this process"));
  return Process::start([&] {
    setsid();
    const Fd nothing = open_at(AT_FDCWD, "/dev/null", O_RDWR);
    for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) dup2(nothing.get(), fd);
    close_all_but({parent.get(), nothing.get()});
    pollfd ended{.fd = parent.get(), .events = POLLIN};
    while (poll(&ended, 1, -1) < 0 && errno == EINTR) continue;
    remove();
    return 0;
  });
}

}  // namespace stockade::engine
