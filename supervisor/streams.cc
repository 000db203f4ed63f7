#include "supervisor/streams.h"

#include <unistd.h>

#include <algorithm>

namespace stockade {

// Carries one stream to the client. It reads only when the last bytes have been taken, so a slow
// reader slows the task and costs no memory.
class Streams::Relay {
 public:
  Relay(Streams& streams, Fd source, Fd sink)
      : streams_(streams),
        source_(std::move(source)),
        sink_(std::move(sink)),
        source_watch_(std::make_unique<Watch>(streams.loop_, source_.get())),
        sink_watch_(std::make_unique<Watch>(streams.loop_, sink_.get())) {
    set_nonblocking(source_.get());
    set_nonblocking(sink_.get());
    sink_watch_->when_broken([this] { close(); });
    pump();
  }

  void drain() {
    // More than any pipe holds. A process outside the task could be holding this one open.
    constexpr size_t kMost = 16 << 20;
    while (source_ && pending_.size() < kMost && read_some()) {
    }
    source_watch_.reset();
    source_.close();
  }

  // True when there is nothing more to send.
  bool finish() {
    finishing_ = true;
    if (sink_) pump();
    return !sink_;
  }

 private:
  bool read_some() {
    std::array<char, 65536> chunk;
    const ssize_t count = read(source_.get(), chunk.data(), chunk.size());
    if (count < 0 && errno == EAGAIN) return false;
    // A pty ends with EIO.
    if (count == 0 || (count < 0 && errno == EIO)) {
      source_watch_.reset();
      source_.close();
      return false;
    }
    const size_t admitted = streams_.admit(check(count, "read the task's output"));
    pending_.append(chunk.data(), admitted);
    return admitted > 0;
  }

  void pump() {
    if (!pending_.empty()) {
      const ssize_t count = write(sink_.get(), pending_.data(), pending_.size());
      if (count < 0 && errno == EPIPE) return close();
      if (count >= 0 || errno != EAGAIN) pending_.erase(0, check(count, "pass on output"));
    }
    if (!pending_.empty()) return sink_watch_->when_writable([this] { pump(); });
    if (!source_) return close();
    source_watch_->when_readable([this] {
      read_some();
      pump();
    });
  }

  // With the source closed, a task that writes on gets SIGPIPE, as it would from its reader.
  void close() {
    source_watch_.reset();
    sink_watch_.reset();
    source_.close();
    sink_.close();
    if (finishing_) streams_.loop_.stop();
  }

  Streams& streams_;
  Fd source_;
  Fd sink_;
  std::unique_ptr<Watch> source_watch_;
  std::unique_ptr<Watch> sink_watch_;
  std::string pending_;
  bool finishing_ = false;
};

Streams::Streams(EventLoop& loop, const Stdio& stdio, std::optional<uint64_t> limit)
    : loop_(loop), stdio_(stdio), limit_(limit) {
  for (size_t fd = 0; fd < pipes_.size(); ++fd) {
    if (stdio.is_terminal.at(fd) || (fd == STDERR_FILENO && stdio.one_output)) continue;
    pipes_.at(fd) = make_pipe();
    // So that any user inside can open /dev/stdout.
    check(fchmod(pipes_.at(fd).reader.get(), 0666), "open up a pipe");
  }
}

Streams::~Streams() = default;

std::vector<int> Streams::task_ends() const {
  const auto& [input, output, error] = pipes_;
  std::vector<int> ends = {input.reader.get(), output.writer.get(),
                           (stdio_.one_output ? output : error).writer.get()};
  std::erase(ends, -1);
  return ends;
}

void Streams::add_relay(const char* name, Fd source) {
  if (!source) return;
  Pipe to_client = make_pipe();
  relays_.push_back(std::make_unique<Relay>(*this, std::move(source), std::move(to_client.writer)));
  client_names_.push_back({name, client_ends_.size()});
  client_ends_.push_back(std::move(to_client.reader));
}

void Streams::start(Fd terminal, Channel& client, EventLoop::Callback on_limit) {
  on_limit_ = std::move(on_limit);
  auto [input, output, error] = std::move(pipes_);
  const auto give = [&](const char* name, Fd fd) {
    if (!fd) return;
    client_names_.push_back({name, client_ends_.size()});
    client_ends_.push_back(std::move(fd));
  };
  give(stream::kInput, std::move(input.writer));
  give(stream::kUnread, std::move(input.reader));
  if (terminal) give(stream::kKeyboard, duplicate(terminal.get()));
  add_relay(stream::kOutput, std::move(output.reader));
  add_relay(stream::kError, std::move(error.reader));
  add_relay(stream::kScreen, std::move(terminal));
  client.send(reply::kStreams, std::move(client_names_), borrow(std::exchange(client_ends_, {})));
}

size_t Streams::admit(size_t count) {
  if (limit_ && count > *limit_ - bytes_) {
    count = *limit_ - bytes_;
    exceeded_limit_ = true;
    on_limit_();
  }
  bytes_ += count;
  return count;
}

void Streams::drain() {
  for (const auto& relay : relays_) relay->drain();
}

void Streams::flush() {
  const auto unfinished = [](const auto& relay) { return !relay->finish(); };
  while (std::ranges::count_if(relays_, unfinished) > 0) loop_.run();
}

}  // namespace stockade
