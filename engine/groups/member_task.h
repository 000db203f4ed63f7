#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "base/os/event_loop.h"
#include "engine/groups/group_plan.h"
#include "engine/run/exec.h"
#include "engine/tasks/tasks.h"
#include "protocol/supervisor_link.h"

namespace stockade::engine {

// The task of one member, through its starts and restarts. It ends when this process does.
class MemberTask {
 public:
  enum class State : uint8_t {
    kWaiting,
    kStarting,
    kChecking,
    kReady,
    kUnhealthy,
    kRestarting,
    kEnded
  };
  struct Hooks {
    std::function<void()> on_change;  // Of the state.
    std::function<void(std::string_view)> on_packet;
  };

  MemberTask(const Context& context, EventLoop& loop, const GroupMember& member, std::string group,
             std::vector<std::string> labels, Hooks hooks);
  ~MemberTask();

  const GroupMember& member() const { return member_; }
  State state() const { return state_; }
  const std::string& id() const { return id_; }
  const store::Result& result() const { return result_; }  // Of the last run that ended.
  const std::string& output_of_check() const { return output_of_check_; }

  // Several tasks start side by side if each is begun before any is awaited.
  void begin_start();
  void await_start();
  void stop();  // Asks it to end, for good.

  bool deliver(std::string_view packet) const;
  bool record(const protocol::request::RecordPeer& traffic);

 private:
  struct Check;
  using Clock = std::chrono::steady_clock;

  void move_to(State state);
  void connect();
  void take_packets();
  void begin_check();
  void drain_check(size_t watch, int pipe);
  void await_check();
  void end_check(bool has_passed);
  void on_end();
  std::chrono::milliseconds time_left() const;
  bool is_to_restart() const;

  const Context& context_;
  EventLoop& loop_;
  const GroupMember& member_;
  std::string group_;
  std::vector<std::string> labels_;
  Hooks hooks_;
  State state_ = State::kWaiting;
  std::string id_;
  store::Result result_;
  bool is_stopping_ = false;
  int restarts_ = 0;
  Clock::time_point first_start_;
  Clock::time_point last_start_;
  std::chrono::milliseconds pause_{};  // Before the next restart.

  std::optional<protocol::SupervisorLink> supervisor_;
  std::unique_ptr<Channel> control_;
  Fd ended_;  // Readable once the control socket has been closed.
  Fd link_;
  std::optional<Watch> end_watch_;
  std::optional<Watch> link_watch_;
  Timer timer_;
  std::unique_ptr<Check> check_;
  int64_t failed_checks_ = 0;
  std::string output_of_check_;
};

}  // namespace stockade::engine
