#include "supervisor/background_job.h"

#include <gtest/gtest.h>
#include <poll.h>
#include <unistd.h>

#include <chrono>

namespace stockade::supervisor {
namespace {

TEST(BackgroundJobs, TheLoopGoesOnWhileTheJobRuns) {
  EventLoop loop;
  const Pipe pipe = make_pipe();
  Timer timer(loop);
  timer.after(std::chrono::milliseconds(5), [&] { write_all(pipe.writer.get(), "x"); });
  bool has_seen_timer = false;
  const BackgroundJob job(
      loop, {pipe.reader.get()},
      [&] {
        pollfd written{pipe.reader.get(), POLLIN, 0};
        return Value(poll(&written, 1, 10'000) == 1);
      },
      [&](const Value& value) {
        has_seen_timer = value.flag();
        loop.stop();
      });
  loop.run();
  EXPECT_TRUE(has_seen_timer);
}

TEST(BackgroundJobs, AFailureOrADeathComesOutOfTheLoop) {
  const std::function<Value()> throws = []() -> Value { throw Error("no"); };
  const std::function<Value()> dies = []() -> Value { _exit(1); };
  for (const auto& body : {throws, dies}) {
    EventLoop loop;
    const BackgroundJob job(loop, {}, body, [](const Value&) { ADD_FAILURE(); });
    EXPECT_THROW(loop.run(), Error);
  }
}

}  // namespace
}  // namespace stockade::supervisor
