#include "gateway/tunnel.h"

#include <fcntl.h>
#include <unistd.h>

#include <vector>

#include "base/error.h"

namespace stockade::gateway {
namespace {

constexpr int kPipeful = 1 << 20;
constexpr unsigned kFlags = SPLICE_F_MOVE | SPLICE_F_NONBLOCK;

// A pipe is held only while bytes are in it, so a quiet connection has none.
std::vector<Pipe>& spare_pipes() {
  static std::vector<Pipe> pipes;
  return pipes;
}

Pipe borrow_pipe() {
  if (spare_pipes().empty()) {
    Pipe pipe = make_pipe();
    fcntl(pipe.writer.get(), F_SETPIPE_SZ,
          kPipeful);  // Past the user's quota, a small one will do.
    return pipe;
  }
  Pipe pipe = std::move(spare_pipes().back());
  spare_pipes().pop_back();
  return pipe;
}

void give_back(Pipe pipe) {
  constexpr size_t kMostSpare = 8;
  if (spare_pipes().size() < kMostSpare) spare_pipes().push_back(std::move(pipe));
}

// One way of a tunnel.
class Flow {
 public:
  Flow(Socket& from, Socket& to, Passage& passage, bool is_outward, const TunnelHooks& hooks)
      : from_(from),
        to_(to),
        passage_(passage),
        hooks_(hooks),
        is_outward_(is_outward),
        is_greeting_(is_outward && hooks.check_greeting),
        is_guarded_(is_outward && hooks.check_sending) {
    if (!is_outward) copied_ = std::move(passage.early);
    cleared_ = copied_.size();
  }

  bool is_over() const { return is_over_; }

  // False if it has to wait.
  bool advance() {
    if (is_over_) return false;
    if (passed_ < cleared_ || in_pipe_ > 0) return give();
    if (!from_.readiness().is_known_empty())
      return is_greeting_ || is_guarded_ ? take_copy() : take();
    from_.readiness().wake_when_readable();
    return false;
  }

 private:
  bool take_copy() {
    const std::optional<std::string> bytes = from_.try_read();
    if (!bytes) return false;
    if (bytes->empty()) return end();
    if (is_guarded_) hooks_.check_sending();
    if (!is_greeting_) {
      copied_ = *bytes;
      passed_ = 0;
      cleared_ = copied_.size();
      return true;
    }
    const Greeting::State state = hooks_.check_greeting(copied_.append(*bytes));
    if (state != Greeting::State::kPartial) cleared_ = copied_.size();
    is_greeting_ = state != Greeting::State::kRead;
    return true;
  }

  bool take() {
    std::string().swap(copied_);
    pipe_ = borrow_pipe();
    const ssize_t taken =
        splice(from_.fd(), nullptr, pipe_.writer.get(), nullptr, kPipeful, kFlags);
    if (taken < 0 && errno != EAGAIN) check(taken, "read");
    if (taken > 0) return (in_pipe_ = taken) > 0;
    give_back(std::move(pipe_));
    if (taken == 0) return end();
    from_.readiness().wake_when_readable();
    return false;
  }

  bool give() {
    const size_t ready = in_pipe_ > 0 ? in_pipe_ : cleared_ - passed_;
    const size_t size = is_outward_ ? passage_.room_for(ready) : ready;
    const ssize_t given = in_pipe_ > 0
                              ? splice(pipe_.reader.get(), nullptr, to_.fd(), nullptr, size, kFlags)
                              : ::write(to_.fd(), &copied_[passed_], size);
    if (given < 0 && errno == EAGAIN) {
      to_.readiness().wake_when_writable();
      return false;
    }
    if (given < 0) return abandon();
    is_outward_ ? passage_.count(given, 0) : passage_.count(0, given);
    if (in_pipe_ == 0) {
      passed_ += given;
    } else {
      in_pipe_ -= given;
      if (in_pipe_ == 0) give_back(std::move(pipe_));
    }
    return true;
  }

  bool end() {
    if (is_outward_) hooks_.before_task_ends();
    to_.finish();
    return is_over_ = true;
  }

  // The receiver has closed. What it sent before that is still owed to the other side.
  bool abandon() {
    if (is_outward_) hooks_.before_task_ends();
    return is_over_ = true;
  }

  Socket& from_;
  Socket& to_;
  Passage& passage_;
  const TunnelHooks& hooks_;
  bool is_outward_;
  bool is_greeting_;
  bool is_guarded_;  // Spliced pages would still be the task's to change.
  bool is_over_ = false;

  // The very bytes that were checked are those sent.
  std::string copied_;
  size_t cleared_ = 0;
  size_t passed_ = 0;

  Pipe pipe_;
  size_t in_pipe_ = 0;
};

}  // namespace

void run_tunnel(Socket& task, Passage& passage, const TunnelHooks& hooks) {
  Flow outward(task, *passage.socket, passage, true, hooks);
  Flow inward(*passage.socket, task, passage, false, hooks);
  while (!outward.is_over() || !inward.is_over()) {
    const bool went_out = outward.advance();
    const bool came_in = inward.advance();
    went_out || came_in ? Fiber::take_turns() : Fiber::park();
  }
}

}  // namespace stockade::gateway
