#include "cli/terminal/output.h"

#include <unistd.h>

#include <array>

namespace stockade::cli {

OutputRelay::~OutputRelay() {
  if (thread_.joinable()) thread_.join();
}

pollfd OutputRelay::interest() const {
  return {thread_.joinable() ? -1 : source_.get(), POLLIN, 0};
}

void OutputRelay::advance(int events) {
  if (events & POLLIN) {
    thread_ = std::thread([this] { copy(); });
  } else if (events) {
    source_.close();
  }
}

void OutputRelay::copy() {
  // Closing the source tells the supervisor, and so the task, that nobody is reading.
  const Fd source = std::move(source_);
  const bool is_screen = isatty(sink_) == 1;
  std::array<char, 65536> chunk;
  try {
    while (const size_t count = check(
               retry([&] { return read(source.get(), chunk.data(), chunk.size()); }), "read")) {
      const auto turn =
          is_screen ? std::shared_lock(screen_) : std::shared_lock<std::shared_mutex>();
      terminal_.copy_task_modes();  // No prompt for a password may show while the echo is on.
      write_all(sink_, {chunk.data(), count});
    }
  } catch (const Error& error) {
    if (error.code() != EPIPE) failure_ = error.at("some of the task's output is lost");
  }
}

std::optional<Error> OutputRelay::finish() {
  if (thread_.joinable()) {
    thread_.join();
  } else if (source_) {
    copy();
  }
  return failure_;
}

}  // namespace stockade::cli
