#include "supervisor/control_server.h"

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/text.h"
#include "store/control_socket.h"

namespace stockade::supervisor {

struct Control::Connection : std::enable_shared_from_this<Connection> {
  Connection(EventLoop& loop, Fd socket)
      : channel(std::make_unique<Channel>(std::move(socket))),
        watch(std::make_unique<Watch>(loop, channel->fd())) {}

  // Both null once the client has gone. What an exec left running may keep the rest alive.
  std::unique_ptr<Channel> channel;
  std::unique_ptr<Watch> watch;
  std::unique_ptr<Exec> exec;
  bool holds_freeze = false;
};

Control::Control(EventLoop& loop, int directory, SandboxInstance& task, store::Recorder& recorder,
                 Questions& questions, LoopLink* link,
                 std::function<void(policies::Duration)> cancel)
    : loop_(loop),
      directory_(directory),
      task_(task),
      recorder_(recorder),
      questions_(questions),
      link_(link),
      cancel_(std::move(cancel)),
      listener_(store::listen_for_control(directory)),
      watch_(std::make_unique<Watch>(loop, listener_.get())),
      pause_(loop) {
  watch_->when_readable([this] { accept(); });
}

Control::~Control() = default;

void Control::accept() {
  std::erase_if(connections_,
                [](const auto& c) { return !c->channel && (!c->exec || c->exec->is_over()); });
  Fd socket(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  if (!socket && errno != EAGAIN) {  // Out of descriptors. Do not spin on it.
    return pause_.after(std::chrono::milliseconds(50), [this] { accept(); });
  }
  watch_->when_readable([this] { accept(); });
  if (socket)
    hear(*connections_.emplace_back(std::make_shared<Connection>(loop_, std::move(socket))));
}

// Whatever goes wrong with a client ends its connection, and nothing else.
void Control::hear(Connection& connection) {
  try {
    if (const std::optional<Message> message = connection.channel->receive())
      handle(connection, *message);
    if (!connection.channel->at_end())
      return connection.watch->when_readable([this, &connection] { hear(connection); });
  } catch (const Error& error) {
    if (error.code() != EAGAIN) connection.channel->send_failure(error);
  }
  hang_up(connection);
}

void Control::hang_up(Connection& connection) {
  if (connection.exec) connection.exec->drop_client();
  if (std::exchange(connection.holds_freeze, false)) task_.thaw();
  connection.watch.reset();
  connection.channel.reset();
}

void Control::handle(Connection& connection, const Message& message) {
  struct Request {
    std::string_view type;
    void (Control::*act)(Connection&, const Value&);
    std::string_view when;  // Besides while the task's command runs.
  };
  constexpr auto kRequests = std::to_array<Request>({
      {protocol::request::kCancel, &Control::on_cancel, "setting-up verifying"},
      {protocol::request::kExec, &Control::on_exec, ""},
      {protocol::request::kReady, &Control::on_ready, ""},
      {protocol::request::kSignal, &Control::on_signal, "verifying"},
      {protocol::request::kAttach, &Control::on_attach, "setting-up"},
      {protocol::request::kEndInput, &Control::on_end_input, "setting-up verifying"},
      {protocol::request::kFreeze, &Control::on_freeze, "setting-up"},
      {protocol::request::kEnter, &Control::on_enter, "setting-up"},
      {protocol::request::kQuestions, &Control::on_questions, "setting-up verifying"},
      {protocol::request::kAnswer, &Control::on_answer, "setting-up verifying"},
      {protocol::request::kSend, &Control::on_send, "setting-up"},
      {protocol::request::kRevoke, &Control::on_revoke, "setting-up"},
  });
  const store::Status status = recorder_.result().status;
  const std::string_view phase = !store::is_running(status)     ? store::status_name(status)
                                 : task_.job()->is_setting_up() ? "setting-up"
                                                                : "running";
  const auto* request = std::ranges::find(kRequests, message.type, &Request::type);
  if (request == kRequests.end() || !(phase == "running" || is_among(phase, request->when))) {
    throw Error(format("\"{}\" is not possible while the task is {}", message.type, phase),
                "see stockade show");
  }
  (this->*request->act)(connection, message.body);
}

void Control::on_cancel(Connection&, const Value& body) {
  cancel_(policies::Duration(body["grace_ms"].integer()));
}

void Control::on_exec(Connection& connection, const Value& body) {
  if (connection.exec || task_.is_ending()) throw Error("the task is ending", "see stockade show");
  protocol::ExecRequest request = protocol::ExecRequest::from(body);
  connection.exec =
      std::make_unique<Exec>(loop_, task_, recorder_, *connection.channel, request, ++execs_);
}

void Control::on_ready(Connection& connection, const Value&) {
  connection.channel->send(protocol::request::kReady);
}

void Control::on_signal(Connection& connection, const Value& body) {
  if (connection.exec) connection.exec->signal(body["number"].as<int>());
}

void Control::on_attach(Connection& connection, const Value&) {
  recorder_.note("attach", {});
  task_.job()->streams().attach(*connection.channel);
}

void Control::on_end_input(Connection&, const Value&) {
  task_.job()->streams().end_input();
}

// The task stays frozen for as long as the connection lasts.
void Control::on_freeze(Connection& connection, const Value&) {
  if (std::exchange(connection.holds_freeze, true)) return;
  task_.freeze([this, weak = connection.weak_from_this()] {
    const std::shared_ptr<Connection> asker = weak.lock();
    if (asker && asker->channel)
      asker->channel->send(protocol::reply::kFrozen, {}, {task_.layers()});
  });
}

void Control::on_enter(Connection& connection, const Value& body) {
  recorder_.note("cp", {{"path", body["path"].text()}, {"inward", body["inward"].flag()}});
  ucred client{};
  socklen_t size = sizeof client;
  check(getsockopt(connection.channel->fd(), SOL_SOCKET, SO_PEERCRED, &client, &size),
        "identify a client");
  task_.audit().excuse(client.pid);
  const Owner owner = task_.plan().identity.on_host();
  connection.channel->send(protocol::reply::kEntered, {{"uid", owner.uid}, {"gid", owner.gid}},
                           {task_.job()->root()});
}

void Control::on_questions(Connection& connection, const Value&) {
  connection.channel->send(protocol::request::kQuestions, {{"questions", questions_.list()}});
}

void Control::on_answer(Connection& connection, const Value& body) {
  const bool was_open =
      questions_.answer(body["question"].integer(), body["granted"].flag(), body["by"].text());
  connection.channel->send(protocol::reply::kSettled, {{"changed", was_open}});
}

void Control::on_send(Connection& connection, const Value& body) {
  if (!link_)
    throw Error("only the built-in loop of a harness takes messages",
                "give a command its input with stockade attach");
  if (!link_->post("user", body["text"].text()))
    throw Error("the model has given its answer", "carry it on with stockade resume --input");
  connection.channel->send(protocol::reply::kSettled, {{"changed", true}});
}

// The answer comes once the gateway has closed what was open.
void Control::on_revoke(Connection& connection, const Value& body) {
  const std::string& target = body["target"].text();
  recorder_.note("revoke", {{"target", target}, {"by", body["by"].text()}});
  recorder_.sync();  // Later runs read it from the journal, even after a crash of the host.
  task_.network().revoke(target, [weak = connection.weak_from_this()](bool changed) {
    const std::shared_ptr<Connection> asker = weak.lock();
    if (asker && asker->channel)
      asker->channel->send(protocol::reply::kSettled, {{"changed", changed}});
  });
}

void Control::end_execs() {
  for (const auto& connection : connections_) {
    if (connection->exec) connection->exec->end_with_task();
  }
}

void Control::close() {
  watch_.reset();
  pause_.cancel();
  listener_.close();
  unlinkat(directory_, store::kControlSocket, 0);
  for (const auto& connection : connections_) {
    if (connection->channel) hang_up(*connection);
  }
}

void Control::flush() {
  for (const auto& connection : connections_) {
    if (connection->exec) connection->exec->flush();
  }
}

}  // namespace stockade::supervisor
