// The operations that run a command in a live task.

#include <poll.h>
#include <unistd.h>

#include <array>
#include <functional>

#include "base/digest.h"
#include "base/http/events.h"
#include "base/json.h"
#include "base/text.h"
#include "engine/run/exec.h"
#include "policies/harness/words.h"
#include "service/worker/call.h"

namespace stockade::service {
namespace {

constexpr size_t kLongestExecOutput = 4 << 20;
constexpr std::array<const char*, 2> kOutputs = {"stdout", "stderr"};

std::string given_text(const Value& body, const char* key) {
  return body[key].is_null() ? "" : body[key].text();
}

// Starts the command that a call names, feeds it, and passes on its two outputs.
class RunningCommand {
 public:
  using Take = std::function<void(size_t output, std::string_view bytes)>;

  explicit RunningCommand(const Call& call) : front_(call.front.fd()), input_(input_in(call.body)) {
    const Value& body = call.body;
    engine::ExecRequest request{.command = body["command"].texts(),
                                .user = given_text(body, "user"),
                                .cwd = given_text(body, "cwd"),
                                .time = given_text(body, "time")};
    for (const auto& [name, value] : body["env"].is_null() ? Object() : body["env"].members())
      request.environment.push_back(format("{}={}", name, value.text()));
    policies::check_command(request.command);
    request.task = call.record_to_change().id();
    exec_ = failing_as_invalid([&] { return engine::PipedExec::start(call.context, request); });
    for (const Fd* pipe : {&exec_.input, &exec_.output, &exec_.error}) set_nonblocking(pipe->get());
  }

  // Returns when the command has ended and its outputs are drained. Throws if the caller hangs up.
  store::Result run(const Take& take) {
    std::optional<store::Result> result;
    while (!result || exec_.output || exec_.error) {
      if (input_.empty()) exec_.input.close();
      std::array<pollfd, 5> ready = {{{exec_.output.get(), POLLIN, 0},
                                      {exec_.error.get(), POLLIN, 0},
                                      {exec_.input.get(), POLLOUT, 0},
                                      {result ? -1 : exec_.supervisor->fd(), POLLIN, 0},
                                      {front_, POLLRDHUP, 0}}};
      check(retry([&] { return poll(ready.data(), ready.size(), -1); }), "wait for the command");
      if (ready[4].revents) throw Error("the caller has gone");
      if (ready[0].revents) pass_on(exec_.output, 0, take);
      if (ready[1].revents) pass_on(exec_.error, 1, take);
      if (ready[2].revents)  // A failed write returns -1, which drops the rest.
        input_.erase(0,
                     static_cast<size_t>(write(exec_.input.get(), input_.data(), input_.size())));
      if (ready[3].revents) result = exec_.receive_result();
    }
    return *result;
  }

 private:
  static std::string input_in(const Value& body) {
    const std::optional<std::string> bytes = from_base64(given_text(body, "stdin_base64"));
    if (!bytes) throw Error("stdin_base64 is not Base64", "encode it with padding, on one line");
    return given_text(body, "stdin") + *bytes;
  }

  static void pass_on(Fd& pipe, size_t index, const Take& take) {
    std::array<char, 65536> chunk;
    const ssize_t size = read(pipe.get(), chunk.data(), chunk.size());
    if (size <= 0) return pipe.close();
    take(index, {chunk.data(), static_cast<size_t>(size)});
  }

  int front_;
  std::string input_;
  engine::PipedExec exec_;
};

void exec(Call& call) {
  std::array<std::string, 2> kept;
  bool is_truncated = false;
  const store::Result result = RunningCommand(call).run([&](size_t output, std::string_view bytes) {
    const size_t room = kLongestExecOutput - kept.at(output).size();
    kept.at(output).append(bytes.substr(0, room));
    is_truncated = is_truncated || bytes.size() > room;
  });
  call.answer(Object{{"result", result.to_value()},
                     {kOutputs[0], kept[0]},
                     {kOutputs[1], kept[1]},
                     {"truncated", is_truncated}});
}

constexpr Operation kExec{
    .name = "exec",
    .route = "POST /v1/tasks/{id}/exec",
    .summary = "Run a command in a live task. Hanging up kills it.",
    .scopes = "run",
    .handle = exec,
    .interface = R"toml(
body = "Exec"
answers.200 = "Execution"

[schemas.Exec]
type = "object"
additionalProperties = false
required = ["command"]
[schemas.Exec.properties]
command = { type = "array", minItems = 1, maxItems = 10000, items.type = "string" }
stdin.type = "string"
stdin_base64 = { type = "string", description = "Any bytes, after those of stdin." }
cwd.type = "string"
user = { type = "string", description = "user or root; in an image, any of its users." }
time = { type = "string", description = "A duration, such as 90s." }
env = { type = "object", additionalProperties.type = "string" }

[schemas.Execution]
type = "object"
required = ["result", "stdout", "stderr", "truncated"]
properties = { result."$ref" = "#/components/schemas/Task", stdout.type = "string", stderr.type = "string", truncated.type = "boolean" }
)toml",
};

void stream_exec(Call& call) {
  RunningCommand command(call);
  const Fd events = call.answer_with_events();
  const auto send = [&](const char* event, const std::string& data) {
    write_all(events.get(), http::event_text(event, data));
  };
  const store::Result result = command.run([&](size_t output, std::string_view bytes) {
    send(kOutputs.at(output), to_json(base64(bytes)));
  });
  send("end", to_json(result.to_value()));
}

constexpr Operation kStreamExec{
    .name = "stream_exec",
    .route = "POST /v1/tasks/{id}/exec/stream",
    .summary =
        "The same, as events: stdout and stderr with Base64 strings, and last end with the result.",
    .scopes = "run",
    .handle = stream_exec,
    .interface = R"toml(
body = "Exec"
media = ["text/event-stream"]
)toml",
};

}  // namespace

std::span<const Operation> exec_operations() {
  static constexpr std::array kAll = {kExec, kStreamExec};
  return kAll;
}

}  // namespace stockade::service
