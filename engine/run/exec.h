#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/os/channel.h"
#include "engine/context.h"
#include "protocol/control.h"
#include "store/result.h"

namespace stockade::engine {

// Another command to run in a live task. An empty string leaves the task's own setting.
struct ExecRequest {
  std::string task;  // In any form that Tasks::find() takes.
  std::vector<std::string> command;
  std::vector<std::string> environment;  // NAME=VALUE
  std::string user;
  std::string cwd;
  std::string time;  // A duration as a policy spells it, after which the command is killed.
  protocol::Stdio stdio;
};

// Returns the request as a supervisor takes it. Throws if a policy would refuse one of its
// settings.
protocol::ExecRequest exec_message_for(const ExecRequest& request);

// Starts the command. The supervisor answers on the channel with the command's streams and later
// with its result. Closing the channel ends the command.
std::unique_ptr<Channel> start_exec(const Context& context, const ExecRequest& request);

// A command that runs in a live task with a pipe for each stream. Destroying this ends the command.
struct PipedExec {
  std::unique_ptr<Channel> supervisor;
  Fd input;
  Fd output;
  Fd error;

  // Throws if the supervisor refuses the command.
  static PipedExec start(const Context& context, const ExecRequest& request);
  // Call this when `supervisor` is readable. Returns nothing if the command has not ended.
  std::optional<store::Result> receive_result() const;
};

}  // namespace stockade::engine
