#include "gateway/tunnel.h"

#include <fcntl.h>
#include <unistd.h>

#include <vector>

#include "base/error.h"
#include "gateway/io/fiber.h"

namespace stockade::gateway {
namespace {

constexpr int kPipeSize = 1 << 20;
constexpr unsigned kFlags = SPLICE_F_MOVE | SPLICE_F_NONBLOCK;

// A connection holds a pipe only while bytes are in it, or idle ones would use up descriptors.
std::vector<Pipe>& spare_pipes() {
  static std::vector<Pipe> pipes;
  return pipes;
}

Pipe borrow_pipe() {
  if (spare_pipes().empty()) {
    Pipe pipe = make_pipe();
    // This fails past the user's quota, and a pipe of the default size will then do.
    fcntl(pipe.writer.get(), F_SETPIPE_SZ, kPipeSize);
    return pipe;
  }
  Pipe pipe = std::move(spare_pipes().back());
  spare_pipes().pop_back();
  return pipe;
}

void return_pipe(Pipe pipe) {
  constexpr size_t kMostSpare = 8;
  if (spare_pipes().size() < kMostSpare) spare_pipes().push_back(std::move(pipe));
}

// One direction of a tunnel.
class Flow {
 public:
  Flow(Socket& from, Socket& to, ExternalConnection& external, bool is_outward,
       const TunnelHooks& hooks)
      : from_(from),
        to_(to),
        external_(external),
        hooks_(hooks),
        is_outward_(is_outward),
        is_sniffing_(is_outward && hooks.check_host),
        is_guarded_(is_outward && hooks.check_sending) {
    if (!is_outward) copied_ = std::move(external.early);
    cleared_ = copied_.size();
  }

  bool is_over() const { return is_over_; }

  // Moves some bytes. Returns false if there is nothing to do until a socket is ready.
  bool advance() {
    if (is_over_) return false;
    if (passed_ < cleared_ || in_pipe_ > 0) return write_some();
    if (!from_.readiness().is_known_empty())
      return is_sniffing_ || is_guarded_ ? copy_in() : splice_in();
    from_.readiness().wake_when_readable();
    return false;
  }

 private:
  bool copy_in() {
    const std::optional<std::string> bytes = from_.try_read();
    if (!bytes) return false;
    if (bytes->empty()) return end();
    if (is_guarded_) hooks_.check_sending();
    if (!is_sniffing_) {
      copied_ = *bytes;
      passed_ = 0;
      cleared_ = copied_.size();
      return true;
    }
    const SniffedHost::State state = hooks_.check_host(copied_.append(*bytes));
    if (state != SniffedHost::State::kPartial) cleared_ = copied_.size();
    is_sniffing_ = state != SniffedHost::State::kRead;
    return true;
  }

  bool splice_in() {
    std::string().swap(copied_);
    pipe_ = borrow_pipe();
    const ssize_t taken =
        splice(from_.fd(), nullptr, pipe_.writer.get(), nullptr, kPipeSize, kFlags);
    if (taken < 0 && errno != EAGAIN) check(taken, "read");
    if (taken > 0) {
      in_pipe_ = taken;
      return true;
    }
    return_pipe(std::move(pipe_));
    if (taken == 0) return end();
    from_.readiness().wake_when_readable();
    return false;
  }

  bool write_some() {
    const size_t ready = in_pipe_ > 0 ? in_pipe_ : cleared_ - passed_;
    const size_t size = is_outward_ ? external_.room_for(ready) : ready;
    const ssize_t given = in_pipe_ > 0
                              ? splice(pipe_.reader.get(), nullptr, to_.fd(), nullptr, size, kFlags)
                              : ::write(to_.fd(), &copied_[passed_], size);
    if (given < 0 && errno == EAGAIN) {
      to_.readiness().wake_when_writable();
      return false;
    }
    if (given < 0) return abandon();
    external_.count(is_outward_ ? given : 0, is_outward_ ? 0 : given);
    if (in_pipe_ == 0) {
      passed_ += given;
    } else {
      in_pipe_ -= given;
      if (in_pipe_ == 0) return_pipe(std::move(pipe_));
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
  ExternalConnection& external_;
  const TunnelHooks& hooks_;
  bool is_outward_;
  bool is_sniffing_;
  // Bytes are copied, because the task could change spliced pages after the check.
  bool is_guarded_;
  bool is_over_ = false;

  // The copy that the hooks check is the copy that is sent. Its first `cleared_` bytes have passed
  // the checks, and its first `passed_` bytes have been sent.
  std::string copied_;
  size_t cleared_ = 0;
  size_t passed_ = 0;

  Pipe pipe_;
  size_t in_pipe_ = 0;
};

}  // namespace

void run_tunnel(Socket& task, ExternalConnection& external, const TunnelHooks& hooks) {
  Flow outward(task, *external.socket, external, true, hooks);
  Flow inward(*external.socket, task, external, false, hooks);
  while (!outward.is_over() || !inward.is_over()) {
    const bool went_out = outward.advance();
    const bool came_in = inward.advance();
    if (went_out || came_in) {
      Fiber::yield_if_overdue();
    } else {
      Fiber::suspend();
    }
  }
}

}  // namespace stockade::gateway
