// Reaching into a task: files, output, events and its questions.

#include <unistd.h>
#include <algorithm>
#include <utility>
#include "base/json.h"
#include "base/os/broker_client.h"
#include "base/text.h"
#include "engine/tasks/task_files.h"
#include "protocol/broker.h"
#include "service/worker/call.h"
#include "store/journal/journal.h"

namespace stockade::service {
namespace {

constexpr size_t kLongestOutput = 4 << 20;
constexpr int kLookForOutputMs = 50;

// A live task's files are opened as the task's own user, which only root can do for another.
void read_task_file(Call& call) {
  const store::TaskRecord record = call.record();
  const std::string path = engine::inside_path(record.definition(), call.text("path", "."));
  const auto answer = [&](const store::Fetched& fetched) {
    call.answer_from(fetched.bytes.get(),
                     fetched.is_listing ? "application/json" : "application/octet-stream");
  };
  if (deputy() && store::is_running(call.tasks.state_of(record).status)) {
    try {
      Message got =
          deputy()->ask(protocol::to_monitor::kFetch, {{"id", record.id()}, {"path", path}}, {});
      return answer({got.take_fd(0), got.body["is_listing"].flag()});
    } catch (const Error& error) {
      if (error.code() != ECONNREFUSED) throw;  // Otherwise it has just ended.
    }
  }
  engine::unlock_task_files();
  engine::visit_task_view(call.tasks, record, path,
                          [&](const store::View& view, const std::string& within) {
                            answer(store::fetch(view, within, path));
                          });
}

void write_task_file(Call& call) {
  const store::TaskRecord record = call.record_to_change();
  const std::string path = engine::inside_path(record.definition(), call.text("path"));
  const std::unique_ptr<Channel> supervisor = call.tasks.reach(record);
  const off_t size = status_of(call.upload.get()).st_size;
  engine::unlock_task_files();
  if (deputy())
    deputy()->ask(protocol::to_monitor::kPut, {{"id", record.id()}, {"path", path}},
                  {call.upload.get()});
  else
    store::put_inside(*supervisor, path, read_all(call.upload.get()));
  call.answer(Object{{"path", path}, {"size", size}});
}

void read_output(Call& call) {
  const std::optional<store::TaskRecord> record = call.tasks.store().open_task(call.state().id);
  const Fd log = record ? open_if_present(record->fd(),
                                          call.text("stream") == "stderr" ? store::kStderrLog
                                                                          : store::kStdoutLog,
                                          O_RDONLY)
                        : Fd();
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
  store::Result task = call.state();
  const int64_t after = parse_number<int64_t>(call.text("Last-Event-ID"))
                            .value_or(call.parameters["after"].maybe<int64_t>().value_or(-1));
  Pipe pipe = make_pipe();
  call.answer_from(pipe.reader.get(), "text/event-stream");
  pipe.reader.close();
  Fd journal;
  std::optional<engine::CheckRedactor> check_redactor;
  int64_t number = 0;
  for (std::chrono::steady_clock::time_point spoke{};; call.pause(kLookForOutputMs)) {
    if (!call.tasks.store().is_held(task.id)) task = call.state();
    if (const auto record = journal ? std::nullopt : call.tasks.store().open_task(task.id);
        record && record->is_whole()) {
      check_redactor = call.check_redactor_for(*record);
      journal = open_if_present(record->fd(), store::kJournalFile, O_RDONLY);
    }
    const std::string torn =
        !journal ? "" : for_each_line(journal.get(), [&](const std::string& line) {
          if (number++ > after)
            write_all(pipe.writer.get(),
                      format("id: {}\ndata: {}\n\n", number - 1,
                             check_redactor ? to_json(check_redactor->over_event(
                                                  parse_json(line, store::kJournalFile)))
                                            : line));
        });
    if (store::has_ended(task.status) && (!journal || !call.tasks.store().is_held(task.id)))
      return write_all(pipe.writer.get(),
                       format("event: end\ndata: {}\n\n", to_json(task.to_value())));
    if (journal) lseek(journal.get(), -std::ssize(torn), SEEK_CUR);
    if (const auto now = std::chrono::steady_clock::now(); now - spoke > std::chrono::seconds(15)) {
      write_all(pipe.writer.get(), ":\n\n");  // Or a proxy would hang up.
      spoke = now;
    }
  }
}

Value::Array questions_of(const store::TaskRecord& record) {
  const std::unique_ptr<Channel> channel = engine::Tasks::connect(record);
  const std::optional<Message> listed =
      channel && channel->send(protocol::request::kQuestions) ? channel->receive() : std::nullopt;
  return listed && listed->type == protocol::request::kQuestions ? listed->body["questions"].items()
                                                                 : Value::Array();
}

void list_task_requests(Call& call) {
  const std::optional<store::TaskRecord> record = call.tasks.store().open_task(call.state().id);
  call.answer(Object{{"requests", record ? questions_of(*record) : Value::Array()}});
}

void list_requests(Call& call) {
  Value::Array all;
  for (const store::Result& task : call.tasks.list(true)) {
    const bool is_seen = call.principal.allowance.sees_all() ||
                         call.queue_store.find(call.principal.name(), task.id);
    if (const auto record = task.status == store::Status::kWaiting && is_seen
                                ? call.tasks.store().open_task(task.id)
                                : std::nullopt)
      std::ranges::copy(questions_of(*record), std::back_inserter(all));
  }
  call.answer(Object{{"requests", std::move(all)}});
}

// Nobody can grant a host that they could not have asked for.
void answer_request(Call& call) {
  const store::TaskRecord record = call.record();
  const Value::Array open = questions_of(record);
  const auto question =
      std::ranges::find(open, call.parameters["question"].integer(),
                        [](const Value& one) { return one["question"].integer(); });
  if (question == open.end())
    throw protocol::Rejection(404, "that request is not open", "see GET /v1/requests");
  const bool granted = call.body["granted"].flag();
  const policies::Allowance& allowance = call.principal.allowance;
  if (granted && !allowance.is_operator() && (*question)["kind"].text() != "tool") {
    const std::string& target = (*question)["target"].text();
    if ((*question)["kind"].text() != "host" ||
        !std::ranges::all_of(policies::Target::parse_grant(target),
                             [&](const policies::Target& one) { return allowance.has_host(one); }))
      throw protocol::Rejection(403,
                                format("the caller {} may not grant {}", allowance.name, target),
                                "leave it to the operator");
  }
  const std::unique_ptr<Channel> supervisor = call.tasks.reach(record);
  supervisor->send(protocol::request::kAnswer, {{"question", (*question)["question"]},
                                                {"granted", granted},
                                                {"by", "the caller " + allowance.name}});
  if (!supervisor->expect(protocol::reply::kSettled).body["changed"].flag())
    throw protocol::Rejection(404, "that request is no longer open");
  call.answer(Object{{"id", (*question)["id"]}, {"granted", granted}});
}

constexpr auto kLiveOperations = std::to_array<Operation>({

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
  return kLiveOperations;
}

}  // namespace stockade::service
