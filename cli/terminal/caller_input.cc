#include "cli/terminal/caller_input.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"

namespace stockade::cli {
namespace {

constexpr int kUsualPipeSize = 64 << 10;
constexpr int kLargePipeSize = 512 << 10;

}  // namespace

CallerInput::CallerInput() : kind_(kind_of_stdin()) {}

CallerInput::Kind CallerInput::kind_of_stdin() {
  const struct stat status = status_of(STDIN_FILENO);
  if (S_ISFIFO(status.st_mode)) return Kind::kPipe;
  // A file without a size, as in /proc, may give each of its bytes only once.
  if ((S_ISREG(status.st_mode) && status.st_size > 0) || S_ISBLK(status.st_mode))
    return lseek(STDIN_FILENO, 0, SEEK_CUR) < 0 ? Kind::kOther : Kind::kFile;
  int type = 0;
  socklen_t size = sizeof type;
  const bool is_socket = getsockopt(STDIN_FILENO, SOL_SOCKET, SO_TYPE, &type, &size) == 0;
  return is_socket && type == SOCK_STREAM ? Kind::kSocket : Kind::kOther;
}

bool CallerInput::is_ready() const {
  pollfd ready{STDIN_FILENO, POLLIN, 0};
  return !held_.empty() || poll(&ready, 1, 0) > 0;
}

// One read would stop at the end of a packet, and leave the rest to be seen twice.
void CallerInput::read_copies(std::span<char> room) const {
  while (!room.empty())
    room = room.subspan(check(read(copies_.reader.get(), room.data(), room.size()), "read stdin"));
}

ssize_t CallerInput::copy_next(std::span<char> room) {
  if (kind_ == Kind::kSocket)
    return recv(STDIN_FILENO, room.data(), room.size(), MSG_PEEK | MSG_DONTWAIT);
  if (kind_ == Kind::kFile)
    return pread(STDIN_FILENO, room.data(), room.size(), lseek(STDIN_FILENO, 0, SEEK_CUR));
  if (kind_ == Kind::kOther) return read(STDIN_FILENO, room.data(), room.size());
  if (!copies_.reader) copies_ = make_pipe();
  const ssize_t count = tee(STDIN_FILENO, copies_.writer.get(), room.size(), SPLICE_F_NONBLOCK);
  if (count > 0) read_copies(room.first(count));
  // A task cannot be offered more than its caller's pipe holds, so a small one would have the
  // writer and the task take turns.
  if (count >= kUsualPipeSize && !std::exchange(has_grown_, true)) {
    for (const int pipe : {STDIN_FILENO, copies_.writer.get()}) {
      if (fcntl(pipe, F_GETPIPE_SZ) < kLargePipeSize) fcntl(pipe, F_SETPIPE_SZ, kLargePipeSize);
    }
  }
  return count;
}

std::optional<std::string_view> CallerInput::peek(size_t most) {
  if (held_.empty()) {
    if (!is_ready()) return std::nullopt;
    // A short read would lose the rest of a datagram.
    const size_t size = keeps_untaken() ? std::min(most, kLargestPeek) : kLargestPeek;
    const ssize_t count = copy_next({peeked_->data(), size});
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) return std::nullopt;
    const std::string_view bytes(peeked_->data(), std::max<ssize_t>(count, 0));
    if (keeps_untaken()) return bytes;
    held_ = bytes;
  }
  return std::string_view(held_).substr(0, most);
}

void CallerInput::take(std::string_view bytes) {
  if (bytes.empty()) return;
  if (!held_.empty()) {
    held_.erase(0, bytes.size());
    return;
  }
  const std::span<char> room(taken_->data(), bytes.size());
  size_t count = 0;
  if (kind_ == Kind::kFile) {
    lseek(STDIN_FILENO, std::ssize(bytes), SEEK_CUR);
  } else if (kind_ == Kind::kSocket) {
    count = std::max<ssize_t>(recv(STDIN_FILENO, room.data(), room.size(), MSG_DONTWAIT), 0);
  } else if (kind_ == Kind::kPipe) {
    // A read could wait, and the caller's descriptor is not ours to make non-blocking.
    count = std::max<ssize_t>(splice(STDIN_FILENO, nullptr, copies_.writer.get(), nullptr,
                                     room.size(), SPLICE_F_NONBLOCK),
                              0);
    read_copies(room.first(count));
  }
  // Another process has read the same input meanwhile, so nobody has seen these bytes yet.
  if (const std::string_view taken(room.data(), count); taken != bytes) held_ = taken;
}

}  // namespace stockade::cli
