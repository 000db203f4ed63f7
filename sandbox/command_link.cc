#include "sandbox/command_link.h"

#include "base/json.h"
#include "protocol/init.h"

namespace stockade::sandbox {

// The command goes in a file: a socket might not hold it, and its reader might be stopped.
void CommandLink::spawn(const Command& command, std::vector<int> pipes) {
  const Fd file =
      sealed_file("command", to_byte_json(Object{{"arguments", Value::list(command.arguments)},
                                                 {"environment", Value::list(command.environment)},
                                                 {"directory", command.directory},
                                                 {"stdio", command.stdio.to_value()},
                                                 {"setup", command.setup},
                                                 {"rests", command.rests},
                                                 {"has_link", command.has_link}}));
  pipes.push_back(file.get());
  channel_.send(protocol::to_init::kSpawn, {}, pipes);
}

void CommandLink::proceed(const std::vector<std::string>& variables) {
  channel_.send(protocol::to_init::kProceed, {{"variables", Value::list(variables)}});
}

void CommandLink::signal(int signal) {
  try {
    channel_.send(protocol::to_init::kSignal, {{"number", signal}});
  } catch (const Error& error) {
    if (error.code() != EAGAIN) throw;  // A flood of signals may lose some, as anywhere.
  }
}

std::optional<CommandLink::Event> CommandLink::next_event() {
  using Kind = Event::Kind;
  std::optional<Message> message = channel_.receive();
  if (!message) return std::nullopt;
  const Value& body = message->body;
  if (message->type == protocol::from_init::kStarted) {
    return Event{Kind::kStarted,          message->take_fd(0),
                 message->take_fd(1),     message->fds.size() > 2 ? message->take_fd(2) : Fd(),
                 body["landlock"].flag(), body["parent"].as<pid_t>(),
                 body["program"].text()};
  }
  if (message->type == protocol::from_init::kSetUp) return Event{Kind::kSetUp};
  if (message->type == protocol::from_init::kStopped) return Event{Kind::kStopped};
  if (message->type == protocol::from_init::kPaused) return Event{Kind::kPaused};
  if (message->type == protocol::from_init::kExecFailed)
    return Event{.kind = Kind::kExecFailed, .error = body["code"].as<int>()};
  if (message->type != protocol::from_init::kExited) throw failure_in(*message);
  return Event{.kind = Kind::kExited,
               .exit = body["code"].is_null() ? Exit{.signal = body["signal"].as<int>()}
                                              : Exit{.code = body["code"].as<int>()}};
}

}  // namespace stockade::sandbox
