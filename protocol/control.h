#pragma once

#include <sys/ioctl.h>
#include <termios.h>

#include <array>
#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/image.h"
#include "base/os/caller.h"
#include "base/value.h"

#include "base/directories.h"

#include "base/retention_limits.h"

#include "policies/allowed_paths.h"

// What a client and a supervisor say to each other.
namespace stockade::protocol {

namespace request {
inline constexpr std::string_view kHello = "hello";    // Answered in kind.
inline constexpr std::string_view kRun = "run";        // A RunRequest.
inline constexpr std::string_view kSignal = "signal";  // {number}, for the command.
inline constexpr std::string_view kSweep = "sweep";    // {state}: collect what the dead left.
// On a task's control socket.
inline constexpr std::string_view kCancel = "cancel";  // {grace_ms}
inline constexpr std::string_view kExec = "exec";      // An ExecRequest.
inline constexpr std::string_view kAttach = "attach";  // Answered with kStreams.
inline constexpr std::string_view kReady = "ready";    // Answered in kind if an exec would work.
inline constexpr std::string_view kEndInput = "end_input";
inline constexpr std::string_view kFreeze = "freeze";        // Until the connection closes.
inline constexpr std::string_view kEnter = "enter";          // {path, inward}, for cp.
inline constexpr std::string_view kQuestions = "questions";  // Answered in kind: {questions}
inline constexpr std::string_view kAnswer = "answer";  // {question, granted, by}; from `run` too.
inline constexpr std::string_view kSend = "send";      // {text}; answered with kSettled.
inline constexpr std::string_view kRevoke = "revoke";  // {target, by}
}  // namespace request

namespace reply {
inline constexpr std::string_view kStreams = "streams";  // The index of each stream's descriptor.
inline constexpr std::string_view kStopped = "stopped";  // Job control stopped the command.
inline constexpr std::string_view kEnded = "ended";      // {result}
inline constexpr std::string_view kNews = "news";        // {text}, for a caller who is watching.
inline constexpr std::string_view kSwept = "swept";
inline constexpr std::string_view kStarted =
    "started";  // {result, is_setting_up}; again after a set-up.
inline constexpr std::string_view kExists = "exists";    // {id}: the key has a task already.
inline constexpr std::string_view kFrozen = "frozen";    // With the task's layers.
inline constexpr std::string_view kEntered = "entered";  // {uid, gid}, with the task's root.
inline constexpr std::string_view kQuestion =
    "question";                                          // {question}: the first open one, or null.
inline constexpr std::string_view kSettled = "settled";  // {changed}, to kAnswer and kRevoke.
}  // namespace reply

namespace stream {
inline constexpr const char* kInput = "input";
inline constexpr const char* kUnread = "unread";  // The other end of kInput.
inline constexpr const char* kOutput = "output";
inline constexpr const char* kError = "error";
inline constexpr const char* kKeyboard = "keyboard";  // The pty's master, to type and resize.
inline constexpr const char* kScreen = "screen";      // What the task wrote to the pty.
}  // namespace stream

// The shape of the caller's stdin, stdout and stderr, which the task's will copy.
struct Stdio {
  std::array<bool, 3> is_terminal{};
  bool one_output = false;  // stdout and stderr are the same file.
  termios modes{};
  winsize size{};

  bool has_terminal() const { return is_terminal[0] || is_terminal[1] || is_terminal[2]; }
  static Stdio from(const Value& value);
  Value to_value() const;
};

enum class Origin : uint8_t { kNew, kFork, kResume };

// An empty string leaves the task's own setting. A supervisor of an earlier release may read it.
struct ExecRequest {
  std::vector<std::string> command;
  std::vector<std::string> environment;  // NAME=VALUE
  std::string user;
  std::string cwd;
  std::optional<std::chrono::milliseconds> time;
  Stdio stdio;

  static ExecRequest from(const Value& value);
  Object to_object() const;
};

// With it come a sealed file of secrets, which only the gateway reads, then a harness's snapshot
// and the conversation to replay, and for a fork the layers.
struct RunRequest {
  Value spec;  // What is enforced. The next five are for the record.
  Value policy;
  Value whole_policy;  // With the keys that have their defaults.
  std::string policy_digest;
  Value found;   // More policy: what the first's programs, git_author and secrets come to on this
                 // host.
  Value wiring;  // What the policy names of config.toml, less the secrets.
  std::vector<std::string> command;
  std::vector<std::string> passed_environment;  // NAME=VALUE, for the names in pass_env.
  bool workspace_is_named = false;
  Caller caller;
  Stdio stdio;
  Home home;
  std::string cgroup_parent;  // From config.toml.
  bool owns_scope = false;    // systemd made the supervisor's cgroup for this task alone.

  RetentionLimits retention;

  bool detached = false;
  std::string name;
  std::vector<std::string> labels;  // KEY=VALUE
  std::string key;
  std::vector<std::string> checks;
  Origin origin = Origin::kNew;
  std::string origin_id;
  bool is_trial = false;     // It leaves no record.
  bool is_attended = false;  // Somebody is at a terminal, to answer questions.
  // Null for a plain command. What is kept with the task: name, digest, agent, acceptance, input,
  // parts and needs_approval; and for this run: is_new_input, prints_output and replays.
  Value harness;

  std::optional<Image> image;
  pid_t tied_to = 0;  // The task ends when that process does.
  // For a service's task, which has no input.
  std::string id;  // If a task has it already, none is started.
  std::optional<policies::AllowedPaths> reach;

  bool is_disposable = false;  // Retention may remove the task with its unapplied changes.

  // The caller, for paths inside: in an image, ~ is the home of its user.
  Caller inside() const;

  static RunRequest from(const Value& value);
  Object to_object() const;
};

}  // namespace stockade::protocol
