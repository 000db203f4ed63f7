// Reaching into a task: commands, files, output, events and its questions.

#include <poll.h>
#include <unistd.h>
#include <algorithm>
#include <utility>
#include "client/foreground.h"
#include "client/service/call.h"
#include "client/tasks/task_files.h"
#include "common/digest.h"
#include "common/json.h"
#include "common/path.h"
#include "common/text.h"
#include "common/tree.h"
#include "records/journal/journal.h"

namespace stockade::service {
namespace {

constexpr size_t kLongestOutput = 4 << 20;
constexpr int kLookEveryMs = 50;

// Feeds an exec and keeps the start of its two outputs, until it has ended and they are drained.
class Exchange {
 public:
  Exchange(Channel& supervisor, Message streams, std::string input)
      : supervisor_(supervisor), input_(std::move(input)) {
    size_t next = 0;
    for (const char* name : {stream::kOutput, stream::kError, stream::kInput}) {
      pipes_.at(next) = streams.take_fd(streams.body[name].as<size_t>());
      set_nonblocking(pipes_.at(next++).get());
    }
  }

  Value run(int caller) {
    std::optional<Result> result;
    while (!result || pipes_[0] || pipes_[1]) {
      if (input_.empty()) pipes_[2].close();
      std::array<pollfd, 5> ready = {{{pipes_[0].get(), POLLIN, 0},
                                      {pipes_[1].get(), POLLIN, 0},
                                      {pipes_[2].get(), POLLOUT, 0},
                                      {result ? -1 : supervisor_.fd(), POLLIN, 0},
                                      {caller, POLLRDHUP, 0}}};
      check(retry([&] { return poll(ready.data(), ready.size(), -1); }), "wait for the command");
      if (ready[4].revents) throw Error("the caller has gone");
      for (const size_t index : {0, 1}) {
        if (ready.at(index).revents) take(index);
      }
      if (ready[2].revents)
        input_.erase(0, static_cast<size_t>(write(pipes_[2].get(), input_.data(),
                                                  input_.size())));  // A failure drops it all.
      if (ready[3].revents) {
        if (const std::optional<Message> message = supervisor_.receive();
            !message || message->type != reply::kStopped)
          result = result_in(message);
      }
    }
    return Object{{"result", result->to_value()},
                  {"stdout", outputs_[0]},
                  {"stderr", outputs_[1]},
                  {"truncated", is_truncated_}};
  }

 private:
  void take(size_t index) {
    std::array<char, 65536> chunk;
    const ssize_t size = read(pipes_.at(index).get(), chunk.data(), chunk.size());
    if (size <= 0) return pipes_.at(index).close();
    const size_t kept = std::min<size_t>(size, kLongestOutput - outputs_.at(index).size());
    outputs_.at(index).append(chunk.data(), kept);
    is_truncated_ = is_truncated_ || std::cmp_less(kept, size);
  }

  Channel& supervisor_;
  std::string input_;
  std::array<Fd, 3> pipes_;
  std::array<std::string, 2> outputs_;
  bool is_truncated_ = false;
};

// What is run or written in a harness's task would be checked as the harness's own work.
TaskRecord open_to_change(const Call& call) {
  TaskRecord record = call.record();
  if (!record.definition().harness.is_null() && !call.principal.allowance.sees_all())
    throw Rejection(403, "a harness's task runs only what was approved",
                    "send it a message instead");
  return record;
}

void exec(Call& call) {
  const Value& body = call.body;
  const auto text = [&](const char* key) { return body[key].is_null() ? "" : body[key].text(); };
  ExecRequest request{body["command"].texts(), {}, text("user"), text("cwd"), text("time")};
  for (const auto& [name, value] : body["env"].is_null() ? Object() : body["env"].members())
    request.environment.push_back(format("{}={}", name, value.text()));
  if (join(request.command, "").find('\0') != std::string::npos)
    throw Error("a command cannot hold a NUL", "take it out");
  const std::unique_ptr<Channel> supervisor = call.tasks.reach(open_to_change(call));
  supervisor->send(request::kExec, request.to_object());
  std::optional<Message> first = supervisor->receive();
  if (!first || first->type != reply::kStreams)
    throw Error(result_in(first).reason, result_in(first).cure);
  call.answer(Exchange(*supervisor, std::move(*first), text("stdin")).run(call.front.fd()));
}

void read_task_file(Call& call) {
  const TaskRecord record = call.record();
  unlock_task_files();
  visit_task_file(call.tasks, record, inside_path(record.definition(), call.text("path", ".")),
                  [&](const View& view, const Node& node) {
                    if (node.is_file())
                      return call.answer_from(view.open_file(node).get(),
                                              "application/octet-stream");
                    if (!node.is_directory())
                      throw Error("it is a link or a special file", "name a file or a directory");
                    Value entries = Value::Array{};
                    for (const std::string& name : view.names(node)) {
                      if (const std::optional<Node> child = view.child(node, name))
                        entries.push(Object{{"name", name},
                                            {"type", child->is_file()        ? "file"
                                                     : child->is_directory() ? "directory"
                                                     : child->is_link()      ? "link"
                                                                             : "special"},
                                            {"size", child->status.st_size}});
                    }
                    call.answer(Object{{"entries", std::move(entries)}});
                  });
}

void write_task_file(Call& call) {
  const TaskRecord record = open_to_change(call);
  const std::string path = inside_path(record.definition(), call.text("path"));
  unlock_task_files();
  const Inside inside = enter(*call.tasks.reach(record), path, true);
  const Node parent = must_find(inside.view, parent_path(path), parent_path(path));
  const std::optional<Node> old =
      parent.is_directory() ? inside.view.child(parent, base_name(path)) : std::nullopt;
  const std::string bytes = read_all(call.upload.get());
  {
    const AsCaller as_task(inside.user);
    replace_file(parent.upper.get(), base_name(path), bytes,
                 old && old->is_file() ? old->status.st_mode & 0777 : 0644);
  }
  call.answer(Object{{"path", path}, {"size", bytes.size()}});
}

void read_output(Call& call) {
  const Fd log = open_if_present(
      call.record().fd(), call.text("stream") == "stderr" ? kStderrLog : kStdoutLog, O_RDONLY);
  std::string piece(kLongestOutput, '\0');
  const auto offset = call.parameters["offset"].maybe<off_t>().value_or(0);
  const off_t start =
      log && offset < 0 ? std::max<off_t>(0, status_of(log.get()).st_size + offset) : offset;
  piece.resize(log ? check(pread(log.get(), piece.data(), piece.size(), start), "read the output")
                   : 0);
  call.answer_from(sealed_file("output", piece).get(), "application/octet-stream");
}

// The journal's lines, each under its number, and last the task as it ended.
void stream_events(Call& call) {
  Result task = call.state();
  const int64_t after = parse_number<int64_t>(call.text("Last-Event-ID"))
                            .value_or(call.parameters["after"].maybe<int64_t>().value_or(-1));
  Pipe pipe = make_pipe();
  call.answer_from(pipe.reader.get(), "text/event-stream");
  pipe.reader.close();
  Fd journal;
  int64_t number = 0;
  for (std::chrono::steady_clock::time_point spoke{};; call.pause(kLookEveryMs)) {
    if (!call.tasks.store().is_held(task.id)) task = call.state();
    if (const auto record = journal ? std::nullopt : call.tasks.store().open_task(task.id))
      journal = open_if_present(record->fd(), kJournalFile, O_RDONLY);
    const std::string torn =
        !journal ? "" : for_each_line(journal.get(), [&](const std::string& line) {
          if (number++ > after)
            write_all(pipe.writer.get(), format("id: {}\ndata: {}\n\n", number - 1, line));
        });
    if (has_ended(task.status) && (!journal || !call.tasks.store().is_held(task.id)))
      return write_all(pipe.writer.get(),
                       format("event: end\ndata: {}\n\n", to_json(task.to_value())));
    if (journal) lseek(journal.get(), -std::ssize(torn), SEEK_CUR);
    if (const auto now = std::chrono::steady_clock::now(); now - spoke > std::chrono::seconds(15)) {
      write_all(pipe.writer.get(), ":\n\n");  // Or a proxy would hang up.
      spoke = now;
    }
  }
}

Value::Array questions_of(const TaskRecord& record) {
  const std::unique_ptr<Channel> channel = Tasks::connect(record);
  const std::optional<Message> listed =
      channel && channel->send(request::kQuestions) ? channel->receive() : std::nullopt;
  return listed && listed->type == request::kQuestions ? listed->body["questions"].items()
                                                       : Value::Array();
}

void list_task_requests(Call& call) {
  const std::optional<TaskRecord> record = call.tasks.store().open_task(call.state().id);
  call.answer(Object{{"requests", record ? questions_of(*record) : Value::Array()}});
}

void list_requests(Call& call) {
  Value::Array all;
  for (const Result& task : call.tasks.list(true)) {
    const bool is_seen =
        call.principal.allowance.sees_all() || call.desk.find(call.principal.name(), task.id);
    if (const auto record = task.status == Status::kWaiting && is_seen
                                ? call.tasks.store().open_task(task.id)
                                : std::nullopt)
      std::ranges::copy(questions_of(*record), std::back_inserter(all));
  }
  call.answer(Object{{"requests", std::move(all)}});
}

// Nobody can grant a host that they could not have asked for.
void answer_request(Call& call) {
  const TaskRecord record = call.record();
  const Value::Array open = questions_of(record);
  const auto question =
      std::ranges::find(open, call.parameters["question"].integer(),
                        [](const Value& one) { return one["question"].integer(); });
  if (question == open.end())
    throw Rejection(404, "that request is not open", "see GET /v1/requests");
  const bool granted = call.body["granted"].flag();
  const Allowance& allowance = call.principal.allowance;
  if (granted && !allowance.sees_all() && (*question)["kind"].text() != "tool") {
    const std::string& target = (*question)["target"].text();
    if ((*question)["kind"].text() != "host" ||
        !std::ranges::all_of(Target::parse_grant(target),
                             [&](const Target& one) { return allowance.has_host(one); }))
      throw Rejection(403, format("the caller {} may not grant {}", allowance.name, target),
                      "leave it to the operator");
  }
  const std::unique_ptr<Channel> supervisor = call.tasks.reach(record);
  supervisor->send(request::kAnswer, {{"question", (*question)["question"]},
                                      {"granted", granted},
                                      {"by", "the caller " + allowance.name}});
  if (!supervisor->expect(reply::kSettled).body["changed"].flag())
    throw Rejection(404, "that request is no longer open");
  call.answer(Object{{"id", (*question)["id"]}, {"granted", granted}});
}

constexpr auto kOperations = std::to_array<Operation>({
    {"exec", "run", exec},
    {"read_file", "read", read_task_file},
    {"write_file", "run", write_task_file},
    {"read_output", "read", read_output},
    {"stream_events", "read", stream_events},
    {"list_task_requests", "read approve", list_task_requests},
    {"list_requests", "read approve", list_requests},
    {"answer_request", "approve", answer_request},
});

}  // namespace

std::span<const Operation> live_operations() {
  return kOperations;
}

}  // namespace stockade::service
