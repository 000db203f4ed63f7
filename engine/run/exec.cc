#include "engine/run/exec.h"

#include <utility>

#include "engine/run/launch.h"
#include "engine/tasks/tasks.h"
#include "policies/harness/words.h"
#include "policies/keys.h"

namespace stockade::engine {

protocol::ExecRequest exec_message_for(const ExecRequest& request) {
  policies::check_command(request.command);
  protocol::ExecRequest message{.command = request.command,
                                .environment = request.environment,
                                .user = request.user,
                                .stdio = request.stdio};
  policies::Policy parsed;
  const auto parse = [&](const char* key, const Value& value, const char* place) {
    policies::set_key(parsed, *policies::find_key(key), value, place);
  };
  if (!request.time.empty()) {
    parse("limits.time", request.time, "--time");
    message.time = parsed.limits.time;
  }
  if (!request.user.empty()) parse("process.user", request.user, "--user");
  if (!request.cwd.empty()) {
    parse("process.cwd", request.cwd, "--cwd");
    message.cwd = parsed.process.cwd;
  }
  for (const std::string& entry : request.environment) {
    const size_t equals = entry.find('=');
    parse("process.env", Object{{entry.substr(0, equals), entry.substr(equals + 1)}}, "--env");
  }
  return message;
}

std::unique_ptr<Channel> start_exec(const Context& context, const ExecRequest& request) {
  const Tasks tasks(context);
  std::unique_ptr<Channel> supervisor = tasks.connect_or_throw(tasks.find(request.task));
  protocol::send(*supervisor, exec_message_for(request));
  return supervisor;
}

PipedExec PipedExec::start(const Context& context, const ExecRequest& request) {
  std::unique_ptr<Channel> supervisor = start_exec(context, request);
  std::optional<Message> first = supervisor->receive();
  if (!protocol::is<protocol::reply::Streams>(first)) {
    const store::Result refusal = result_in(first);
    throw Error(refusal.reason, refusal.cure);
  }
  const auto streams = protocol::decode<protocol::reply::Streams>(*first);
  return {std::move(supervisor), streams.input.take(), streams.output.take(), streams.error.take()};
}

std::optional<store::Result> PipedExec::receive_result() const {
  const std::optional<Message> message = supervisor->receive();
  if (protocol::is<protocol::reply::Stopped>(message)) return std::nullopt;
  return result_in(message);
}

}  // namespace stockade::engine
