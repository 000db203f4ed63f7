#pragma once

#include <map>
#include <memory>

#include "records/recorder.h"
#include "supervisor/network/network.h"

namespace stockade {

// What the task has asked for and not yet been answered. While there is any, the task is waiting.
class Questions {
 public:
  // `on_change` is given the first open question, or null. `is_attended` means that somebody has
  // been told where to look: at a terminal, or with the id of a detached task.
  Questions(EventLoop& loop, Recorder& recorder, Network& network, std::optional<Duration> patience,
            bool is_attended, std::function<void(const Value&)> on_change);

  void add(const Value& question);
  // Whoever lists them may answer, so from here on the task is attended.
  Value list();
  // False if that question is not open.
  bool answer(int64_t number, bool granted, const std::string& by);
  // Denies what is open, and whatever comes later.
  void close();

 private:
  struct Open {
    Value question;
    std::unique_ptr<Timer> timer;
  };

  void start_clock(int64_t number, Open& open);
  void settle(int64_t number, bool granted, const std::string& by, const std::string& reason);
  void announce();

  EventLoop& loop_;
  Recorder& recorder_;
  Network& network_;
  std::optional<Duration> patience_;
  bool is_attended_;
  bool is_closed_ = false;
  std::function<void(const Value&)> on_change_;
  std::map<int64_t, Open> open_;
};

}  // namespace stockade
