#include "cli/terminal/input.h"

#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <bit>

#include "base/console.h"

namespace stockade::cli {
namespace {

size_t pipe_page_size() {
  return static_cast<size_t>(getpagesize());
}

// Reads without waiting, though the task shares the descriptor and needs it to block. `reader` must
// not be open for writing too, or vmsplice(2) would write.
size_t take_from_pipe(int reader, std::span<char> room) {
  const iovec whole{room.data(), room.size()};
  return std::max<ssize_t>(vmsplice(reader, &whole, 1, SPLICE_F_NONBLOCK), 0);
}

}  // namespace

PipeRelay::PipeRelay(Pipe pipe) : pipe_(std::move(pipe)), largest_offer_(16 * pipe_page_size()) {
  set_nonblocking(pipe_.writer.get());
}

InputRelay::Interest PipeRelay::interest() const {
  if (has_ended()) return {};
  if (is_offering()) return {.first = {pipe_.writer.get(), POLLOUT, 0}};
  if (in_background_) return {.timeout_ms = kLookAgainMs};
  return {.first = {STDIN_FILENO, POLLIN, 0}, .timeout_ms = source_.held().empty() ? -1 : 0};
}

void PipeRelay::advance() {
  if (has_ended()) return;
  if (pollfd room{pipe_.writer.get(), POLLOUT, 0}; is_offering() && poll(&room, 1, 0) <= 0) return;
  withdraw();
  // Reading a terminal from the background would stop this process.
  in_background_ = !source_.keeps_untaken() && !CallerTerminal::is_in_foreground();
  if (!in_background_) offer();
}

void PipeRelay::offer() {
  const std::optional<std::string_view> bytes = source_.peek(largest_offer_);
  if (!bytes) return;
  if (bytes->empty()) return pipe_.writer.close();
  const size_t page = pipe_page_size();
  size_t wanted = std::bit_floor((bytes->size() + page - 1) / page) * page;
  // A user who is over the kernel's quota for pipes can have only small ones.
  while (fcntl(pipe_.writer.get(), F_SETPIPE_SZ, wanted) < 0 && wanted > page) wanted /= 2;
  const ssize_t count = write(pipe_.writer.get(), bytes->data(), std::min(wanted, bytes->size()));
  if (count <= 0) {  // The task has filled its own stdin.
    take_from_pipe(pipe_.reader.get(), *withdrawn_);
    return;
  }
  offer_ = bytes->substr(0, count);
  has_fed_ = true;
}

void PipeRelay::withdraw() {
  if (!is_offering()) return;
  // The task may read on until the bytes are out of the pipe, so only their count is exact.
  const size_t unread = take_from_pipe(pipe_.reader.get(), {withdrawn_->data(), offer_.size()});
  const size_t used = offer_.size() - unread;
  source_.take(std::exchange(offer_, {}).substr(0, used));
  // A task that reads a byte at a time must not cost a whole pipe's worth of copying for each.
  if (used > 0) largest_offer_ = std::max(2 * used, pipe_page_size());
}

bool PipeRelay::finish() {
  withdraw();
  pipe_.writer.close();
  return false;
}

void PipeRelay::pause() {
  if (source_.keeps_untaken()) return withdraw();
  source_.take(std::exchange(offer_, {}));
}

void tell_of_lost_line() {
  tell("the task did not read what was typed ahead", "type it again");
}

}  // namespace stockade::cli
