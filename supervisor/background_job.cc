#include "supervisor/background_job.h"

#include <unistd.h>

#include <optional>
#include <utility>

#include "protocol/message.h"

namespace stockade::supervisor {
namespace {

// From the child to its parent.
struct JobResult {
  static constexpr std::string_view kType = "job_result";
  Value value;
};

Process start_job(const std::function<Value()>& job, Fd socket, std::vector<int> kept) {
  Channel parent(std::move(socket));
  kept.push_back(parent.fd());
  return Process::start([&] {
    try {
      close_all_but(kept);
      die_with_parent(parent.fd());
      protocol::send(parent, JobResult{job()});
    } catch (...) {
      parent.send_failure(current_error());
    }
    return 0;
  });
}

}  // namespace

BackgroundJob::BackgroundJob(EventLoop& loop, const std::vector<int>& kept,
                             const std::function<Value()>& job,
                             std::function<void(const Value&)> on_done)
    : BackgroundJob(loop, kept, job, make_socket_pair()) {
  on_done_ = std::move(on_done);
  set_nonblocking(channel_.fd());
  watch_.when_readable([this] { receive(); });
}

BackgroundJob::BackgroundJob(EventLoop& loop, const std::vector<int>& kept,
                             const std::function<Value()>& job, std::pair<Fd, Fd> sockets)
    : channel_(std::move(sockets.first)),
      child_(start_job(job, std::move(sockets.second), kept)),
      watch_(loop, channel_.fd()) {}

void BackgroundJob::receive() {
  std::optional<Message> message = channel_.receive();
  if (channel_.at_end()) throw Error("a child process ended before it gave its result");
  if (!message) return watch_.when_readable([this] { receive(); });
  if (!protocol::is<JobResult>(message)) throw failure_in(*message);
  std::exchange(on_done_, nullptr)(protocol::decode<JobResult>(*message).value);
}

void run_until_done(EventLoop& loop, const std::function<void(EventLoop::Callback)>& start) {
  bool is_done = false;
  bool is_waiting = false;
  start([&] {
    is_done = true;
    if (is_waiting) loop.stop();
  });
  is_waiting = true;
  while (!is_done) loop.run();  // Something else may stop the loop too.
}

}  // namespace stockade::supervisor
