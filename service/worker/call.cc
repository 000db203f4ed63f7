#include "service/worker/call.h"

#include <poll.h>
#include <sys/mman.h>
#include <unistd.h>
#include <algorithm>
#include "base/json.h"
#include "base/os/broker_client.h"
#include "base/text.h"
#include "engine/harnesses/registry.h"
#include "protocol/broker.h"

namespace stockade::service {
namespace {

Fd scratch_file() {
  return Fd(check(memfd_create("said", MFD_CLOEXEC), "make a scratch file"));
}

const Operation& operation_named(const std::string& name) {
  for (const std::span<const Operation> group :
       {task_operations(), exec_operations(), live_operations(), harness_operations()}) {
    if (const auto found = std::ranges::find(group, name, &Operation::name); found != group.end())
      return *found;
  }
  throw protocol::Rejection(404, "there is no such operation");
}

// What is no fault of the request's may pass; the rest is the request's, or the task's state.
protocol::Rejection as_rejection(const Error& error) {
  if (const auto* rejection = dynamic_cast<const protocol::Rejection*>(&error)) return *rejection;
  const int code = error.code();
  const bool is_ours = code == ENOSPC || code == EDQUOT || code == EIO || code == EMFILE ||
                       code == ENOMEM || code == EAGAIN;
  return {is_ours ? 503U : 422U, error};
}

// The launcher has just read config.toml, so one that is broken now is being written.
Principal principal_for(const protocol::Job& job) try {
  return Principal::of(job);
} catch (const protocol::Rejection&) {
  throw;
} catch (const Error&) {
  throw protocol::unavailable();
}

void check_scope(const Principal& principal, const Operation& operation) {
  if (std::ranges::none_of(principal.allowance.scopes, [&](const std::string& scope) {
        return is_among(scope, operation.scopes);
      }))
    throw protocol::Rejection(403,
                              format("the caller {} lacks the scope {}", principal.name(),
                                     split(operation.scopes, ' ')[0]),
                              "ask the operator for it");
}

// From what a command has told its user.
protocol::Rejection as_conflict(const std::string& told) {
  constexpr std::string_view kLead = "stockade: ";
  constexpr std::string_view kCureLead = "  cure: ";
  std::vector<std::string_view> reasons;
  std::string cure;
  for (const std::string_view line : split(told, '\n')) {
    if (line.starts_with(kCureLead))
      cure = line.substr(kCureLead.size());
    else
      reasons.push_back(trim(line.substr(line.starts_with(kLead) ? kLead.size() : 0)));
  }
  return {409, join(reasons, "; "), cure};
}

}  // namespace

void carry_out(const protocol::Job& job, Channel& front, int news) try {
  const Operation& operation = operation_named(job.operation);
  const Principal principal = principal_for(job);
  check_scope(principal, operation);
  front.send(protocol::kAdmitted, {{"caller", principal.name()}});
  Message arguments = front.expect(protocol::kArguments);
  Call call{front, news, job, principal, arguments.body["parameters"], arguments.body["body"]};
  if (!arguments.fds.empty()) call.upload = arguments.take_fd(0);
  // The worker may have the rights of that task's user.
  if (store::QueueStore::is_id(job.task) && call.text("id") != job.task)
    throw Error("the call names two tasks");
  operation.act(call);
} catch (const Error& error) {
  const bool is_missing = job.operation == "read_file" && error.code() == ENOENT;
  (is_missing ? protocol::Rejection(404, error) : as_rejection(error)).send_to(front);
}

std::string Call::text(const char* parameter, const char* otherwise) const {
  std::string given = parameters[parameter].is_null() ? otherwise : parameters[parameter].text();
  if (given.find('\0') != std::string::npos)
    throw Error(format("{} holds a NUL", parameter), "take it out");
  return given;
}

void Call::answer(const Value& json, unsigned status) const {
  answer_from(sealed_file("answer", to_json(json) + "\n").get(), "application/json", status);
}

void Call::answer_from(int source, const char* media, unsigned status) const {
  front.send(protocol::kAnswer, {{"status", status}, {"media", media}}, {source});
}

void Call::answer_as(const std::vector<std::string>& words, const char* media) const {
  const std::array<Fd, 2> said = {scratch_file(), scratch_file()};
  check(dup2(said[0].get(), STDOUT_FILENO), "take stdout");
  check(dup2(said[1].get(), STDERR_FILENO), "take stderr");
  const cli::Invocation invocation = cli::parse_command_line(words);
  const int code = invocation.subcommand->act(invocation, principal.context);
  for (const Fd& file : said) check(lseek(file.get(), 0, SEEK_SET), "rewind");
  if (code != 0) throw as_conflict(read_all(said[1].get()).substr(0, 16 << 10));
  answer_from(said[0].get(), media);
}

void Call::pause(int milliseconds) const {
  pollfd gone{front.fd(), POLLRDHUP, 0};
  if (poll(&gone, 1, milliseconds) > 0) throw Error("the caller has gone");
}

std::string Call::id_for(const std::string& key) const {
  if (!deputy()) return queue_store.id_for(principal.name(), key);
  return deputy()->ask(protocol::to_monitor::kTaskId, {{"key", key}}, {}).body["id"].text();
}

bool Call::accept(const store::QueueEntry& queue_entry, const std::string& key) const {
  if (deputy()) {
    const Object terms = {
        {"key", key}, {"created", queue_entry.created}, {"digest", queue_entry.request_digest}};
    const Fd request = sealed_file("request", to_byte_json(queue_entry.request));
    return deputy()
        ->ask(protocol::to_monitor::kAccept, terms, {request.get()})
        .body["is_new"]
        .flag();
  }
  const bool is_new = queue_store.accept(queue_entry);
  if (is_new) store::QueueStore::announce(news, queue_entry.id, queue_entry.caller);
  return is_new;
}

void Call::withdraw(const std::string& id) const {
  if (!deputy()) return store::QueueStore::announce(news, id);
  deputy()->ask(protocol::to_monitor::kWithdrawn, {{"id", id}}, {});
}

// The queue is looked at first, since a task leaves it last.
std::optional<store::Result> Call::state_of(
    const std::string& id, const std::optional<store::QueueEntry>& queue_entry) const {
  const bool is_queued = queue_entry && queue_store.is_queued(id);
  try {
    if (const std::optional<store::TaskRecord> record = tasks.store().open_task(id);
        record && record->is_whole()) {
      const store::Result task = tasks.state_of(*record);
      const std::optional<engine::CheckRedactor> check_redactor =
          task.harness.empty() ? std::nullopt : check_redactor_for(*record);
      return check_redactor ? check_redactor->over_result(task) : task;
    }
  } catch (const Error&) {
    if (!queue_entry) throw;  // Otherwise it has just been refused.
  }
  return is_queued     ? std::optional(queue_entry->queued())
         : queue_entry ? queue_store.unstarted(id)
                       : std::nullopt;
}

store::Result Call::state() const {
  const std::string id = text("id");
  const bool sees_all = principal.allowance.sees_all();
  const std::optional<store::QueueEntry> queue_entry =
      sees_all ? queue_store.find_anybodys(id) : queue_store.find(principal.name(), id);
  if (std::optional<store::Result> result =
          queue_entry || sees_all ? state_of(id, queue_entry) : std::nullopt)
    return std::move(*result);
  throw protocol::Rejection(404, format("there is no task {}", id), "see GET /v1/tasks");
}

std::optional<engine::CheckRedactor> Call::check_redactor_for(
    const store::TaskRecord& record) const {
  const Value harness = record.definition().harness;
  if (harness.is_null() || principal.allowance.sees_all() ||
      may_read(engine::Registry(principal.context).revision(harness["digest"].text()), principal))
    return std::nullopt;
  return engine::CheckRedactor(harness);
}

// What is run or written in a harness's task would be checked as the harness's own work.
store::TaskRecord Call::record_to_change() const {
  store::TaskRecord found = record();
  if (!found.definition().harness.is_null() && !principal.allowance.sees_all())
    throw protocol::Rejection(403, "a harness's task runs only what was approved",
                              "send it a message instead");
  return found;
}

store::TaskRecord Call::record() const {
  const store::Result task = state();
  std::optional<store::TaskRecord> found =
      task.status == store::Status::kQueued ? std::nullopt : tasks.store().open_task(task.id);
  if (!found)
    throw protocol::Rejection(
        409, format("task {} has not started: it is {}", task.id, store::status_name(task.status)),
        store::has_ended(task.status) ? "see its reason"
                                      : "wait for it, with ?wait=60&until=started");
  return std::move(*found);
}

}  // namespace stockade::service
