#include "supervisor/streams.h"

#include <unistd.h>

#include <algorithm>

#include "store/task_record.h"

namespace stockade::supervisor {

// Carries one stream to its log and its client. It reads only when the last bytes have been taken,
// so a slow reader slows the task and costs no memory.
class Streams::Relay {
 public:
  Relay(Streams& streams, Fd source, Fd sink, const char* log_name)
      : streams_(streams),
        source_(std::move(source)),
        sink_(std::move(sink)),
        log_name_(log_name),
        source_watch_(std::make_unique<Watch>(streams.loop_, source_.get())) {
    set_nonblocking(source_.get());
    if (sink_) {
      set_nonblocking(sink_.get());
      sink_watch_ = std::make_unique<Watch>(streams.loop_, sink_.get());
      sink_watch_->when_broken([this] { lose_reader(); });
    }
    pump();
  }

  void catch_up() {
    // Only what is there now: a process that outlives the command could write for ever.
    constexpr size_t kMost = 16 << 20;
    for (size_t taken = 0, count = 1; source_ && taken < kMost && count > 0; taken += count)
      count = read_some();
    pump();
  }

  void drain() {
    catch_up();
    is_drained_ = true;
    pump();
  }

  void add(std::string_view bytes) {
    if (sink_) pending_.append(bytes);
    log(bytes);
  }

  bool is_flushed() const { return !sink_; }
  bool is_closed() const { return !sink_ && !source_; }

 private:
  size_t read_some() {
    std::array<char, 65536> chunk;
    const ssize_t count = read(source_.get(), chunk.data(), chunk.size());
    if (count < 0 && errno == EAGAIN) return 0;
    if (count == 0 || (count < 0 && errno == EIO)) {  // A pty ends with EIO.
      close_source();
      return 0;
    }
    check(count, "read the task's output");
    if (is_drained_) return 0;
    const std::string_view bytes(chunk.data(), streams_.admit(count));
    add(bytes);
    return bytes.size();
  }

  void log(std::string_view bytes) {
    const int directory = streams_.options_.log_directory;
    if (directory < 0) return;
    try {
      if (!log_) log_ = open_at(directory, log_name_, O_WRONLY | O_CREAT | O_APPEND, 0600);
      write_all(log_.get(), bytes);
      streams_.on_logged_();
    } catch (const Error& error) {
      streams_.options_.log_directory = -1;
      throw error.at("the task's log, in the state directory");
    }
  }

  void pump() {
    if (sink_ && !pending_.empty()) {
      const ssize_t count = write(sink_.get(), pending_.data(), pending_.size());
      if (count < 0 && errno == EPIPE) return lose_reader();
      if (count >= 0 || errno != EAGAIN) pending_.erase(0, check(count, "pass on output"));
      if (!pending_.empty()) return sink_watch_->when_writable([this] { pump(); });
    }
    if (!source_ || is_drained_) close_sink();
    if (!source_ || std::exchange(is_reading_, true)) return;
    source_watch_->when_readable([this] {
      is_reading_ = false;
      read_some();
      pump();
    });
  }

  // With the source closed, a command that writes on gets SIGPIPE, as it would from its reader.
  void lose_reader() {
    if (!is_drained_) close_source();
    close_sink();
    pump();
  }

  void close_source() {
    source_watch_.reset();
    source_.close();
  }

  void close_sink() {
    sink_watch_.reset();
    sink_.close();
    if (streams_.is_flushing_) streams_.loop_.stop();
  }

  Streams& streams_;
  Fd source_;
  Fd sink_;
  const char* log_name_;
  Fd log_;
  std::unique_ptr<Watch> source_watch_;
  std::unique_ptr<Watch> sink_watch_;
  std::string pending_;
  bool is_reading_ = false;
  bool is_drained_ = false;
};

Streams::Streams(EventLoop& loop, Options options) : loop_(loop), options_(std::move(options)) {
  const protocol::Stdio& stdio = options_.stdio;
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
                           (options_.stdio.one_output ? output : error).writer.get()};
  std::erase(ends, -1);
  return ends;
}

void Streams::start(Fd terminal, Channel* client) {
  auto [input, output, error] = std::move(pipes_);
  Fd keyboard = terminal ? duplicate(terminal.get()) : Fd();
  if (!options_.has_input) input = {};
  protocol::reply::Streams ends{
      .input = input.writer.get(), .unread = input.reader.get(), .keyboard = keyboard.get()};

  const auto relay = [&](Fd source, const char* log_name) {
    if (!source) return Fd();
    Pipe to_client = client ? make_pipe() : Pipe();
    relays_.push_back(
        std::make_unique<Relay>(*this, std::move(source), std::move(to_client.writer), log_name));
    return std::move(to_client.reader);
  };
  ends.output = relay(std::move(output.reader), store::kStdoutLog);
  ends.error = relay(std::move(error.reader), store::kStderrLog);
  ends.screen = relay(std::move(terminal), store::kStdoutLog);
  if (client) protocol::send(*client, ends);
  if (!options_.keeps_input) return;
  kept_input_ = std::move(input.writer);
  keyboard_ = std::move(keyboard);
}

void Streams::attach(Channel& client) const {
  protocol::send(client,
                 protocol::reply::Streams{.input = kept_input_.get(), .keyboard = keyboard_.get()});
}

size_t Streams::admit(size_t count) {
  if (options_.limit && count > *options_.limit - bytes_) {
    count = *options_.limit - bytes_;
    options_.on_limit();
  }
  bytes_ += count;
  return count;
}

void Streams::catch_up() {
  for (const auto& relay : relays_) relay->catch_up();
}

void Streams::add_to_output(std::string_view bytes) {
  relays_.at(0)->add(bytes);
  catch_up();
}

void Streams::drain() {
  for (const auto& relay : relays_) relay->drain();
}

bool Streams::is_flushed() const {
  return std::ranges::all_of(relays_, &Relay::is_flushed);
}

bool Streams::is_closed() const {
  return std::ranges::all_of(relays_, &Relay::is_closed);
}

void Streams::flush() {
  is_flushing_ = true;
  while (!is_flushed()) loop_.run();
}

}  // namespace stockade::supervisor
