// Running a command in a live task.

#include <poll.h>
#include <unistd.h>

#include <utility>

#include "base/digest.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/run/foreground.h"
#include "engine/run/launch_spec.h"
#include "service/worker/call.h"

namespace stockade::service {
namespace {

constexpr size_t kLongestExecOutput = 4 << 20;
constexpr std::array<const char*, 2> kOutputs = {"stdout", "stderr"};

std::string given_text(const Value& body, const char* key) {
  return body[key].is_null() ? "" : body[key].text();
}

// Starts the command that a call names, feeds it, and passes on its two outputs.
class Exchange {
 public:
  using Take = std::function<void(size_t output, std::string_view bytes)>;

  explicit Exchange(const Call& call) : caller_(call.front.fd()), input_(input_in(call.body)) {
    const Value& body = call.body;
    protocol::ExecRequest request{
        body["command"].texts(), {}, given_text(body, "user"), given_text(body, "cwd")};
    for (const auto& [name, value] : body["env"].is_null() ? Object() : body["env"].members())
      request.environment.push_back(format("{}={}", name, value.text()));
    if (join(request.command, "").find('\0') != std::string::npos)
      throw Error("a command cannot hold a NUL", "take it out");
    supervisor_ = call.tasks.reach(call.record_to_change());
    supervisor_->send(protocol::request::kExec,
                      engine::checked_exec(request, given_text(body, "time")).to_object());
    std::optional<Message> first = supervisor_->receive();
    if (!first || first->type != protocol::reply::kStreams)
      throw Error(cli::result_in(first).reason, cli::result_in(first).cure);
    size_t next = 0;
    for (const char* name :
         {protocol::stream::kOutput, protocol::stream::kError, protocol::stream::kInput}) {
      pipes_.at(next) = first->take_fd(first->body[name].as<size_t>());
      set_nonblocking(pipes_.at(next++).get());
    }
  }

  // Returns when it has ended, and its outputs are drained.
  store::Result run(const Take& take) {
    std::optional<store::Result> result;
    while (!result || pipes_[0] || pipes_[1]) {
      if (input_.empty()) pipes_[2].close();
      std::array<pollfd, 5> ready = {{{pipes_[0].get(), POLLIN, 0},
                                      {pipes_[1].get(), POLLIN, 0},
                                      {pipes_[2].get(), POLLOUT, 0},
                                      {result ? -1 : supervisor_->fd(), POLLIN, 0},
                                      {caller_, POLLRDHUP, 0}}};
      check(retry([&] { return poll(ready.data(), ready.size(), -1); }), "wait for the command");
      if (ready[4].revents) throw Error("the caller has gone");
      for (const size_t index : {0, 1}) {
        if (ready.at(index).revents) pass_on(index, take);
      }
      if (ready[2].revents)  // A failure drops it all.
        input_.erase(0, static_cast<size_t>(write(pipes_[2].get(), input_.data(), input_.size())));
      if (ready[3].revents) {
        if (const std::optional<Message> message = supervisor_->receive();
            !message || message->type != protocol::reply::kStopped)
          result = cli::result_in(message);
      }
    }
    return *result;
  }

 private:
  static std::string input_in(const Value& body) {
    const std::optional<std::string> bytes = from_base64(given_text(body, "stdin_base64"));
    if (!bytes) throw Error("stdin_base64 is not Base64", "encode it with padding, on one line");
    return given_text(body, "stdin") + *bytes;
  }

  void pass_on(size_t index, const Take& take) {
    std::array<char, 65536> chunk;
    const ssize_t size = read(pipes_.at(index).get(), chunk.data(), chunk.size());
    if (size <= 0) return pipes_.at(index).close();
    take(index, {chunk.data(), static_cast<size_t>(size)});
  }

  int caller_;
  std::string input_;
  std::unique_ptr<Channel> supervisor_;
  std::array<Fd, 3> pipes_;
};

void exec(Call& call) {
  std::array<std::string, 2> kept;
  bool is_truncated = false;
  const store::Result result = Exchange(call).run([&](size_t output, std::string_view bytes) {
    const size_t room = kLongestExecOutput - kept.at(output).size();
    kept.at(output).append(bytes.substr(0, room));
    is_truncated = is_truncated || bytes.size() > room;
  });
  call.answer(Object{{"result", result.to_value()},
                     {kOutputs[0], kept[0]},
                     {kOutputs[1], kept[1]},
                     {"truncated", is_truncated}});
}

void stream_exec(Call& call) {
  Exchange exchange(call);
  Pipe pipe = make_pipe();
  call.answer_from(pipe.reader.get(), "text/event-stream");
  pipe.reader.close();
  const auto send = [&](const char* event, const std::string& data) {
    write_all(pipe.writer.get(), format("event: {}\ndata: {}\n\n", event, data));
  };
  const store::Result result = exchange.run([&](size_t output, std::string_view bytes) {
    send(kOutputs.at(output), to_json(base64(bytes)));
  });
  send("end", to_json(result.to_value()));
}

constexpr auto kExecOperations = std::to_array<Operation>({
    {"exec", "run", exec},
    {"stream_exec", "run", stream_exec},
});

}  // namespace

std::span<const Operation> exec_operations() {
  return kExecOperations;
}

}  // namespace stockade::service
