#include "client/service/call.h"

#include <poll.h>
#include <unistd.h>
#include "client/changes/transaction.h"
#include "client/harness/registry.h"
#include "common/json.h"
#include "common/text.h"

namespace stockade::service {
namespace {

Fd scratch_file(const Context& context) {
  return open_at(AT_FDCWD, context.home.state, O_TMPFILE | O_RDWR, 0600);
}

// From what a command has told its user.
Rejection as_conflict(const std::string& told) {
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
  front.send(kAnswer, {{"status", status}, {"media", media}}, {source});
}

void Call::answer_as(const std::vector<std::string>& words, const char* media) const {
  const std::array<Fd, 2> said = {scratch_file(principal.context), scratch_file(principal.context)};
  check(dup2(said[0].get(), STDOUT_FILENO), "take stdout");
  check(dup2(said[1].get(), STDERR_FILENO), "take stderr");
  const Invocation invocation = parse_command_line(words);
  if (words[0] == "apply") Transaction::settle_abandoned(principal.context.home.state);
  const int code = invocation.verb->act(invocation, principal.context);
  for (const Fd& file : said) check(lseek(file.get(), 0, SEEK_SET), "rewind");
  if (code != 0) throw as_conflict(read_all(said[1].get()).substr(0, 16 << 10));
  answer_from(said[0].get(), media);
}

void Call::pause(int milliseconds) const {
  pollfd gone{front.fd(), POLLRDHUP, 0};
  if (poll(&gone, 1, milliseconds) > 0) throw Error("the caller has gone");
}

// The queue is looked at first, since a task leaves it last.
std::optional<Result> Call::state_of(const std::string& id,
                                     const std::optional<Ticket>& ticket) const {
  const bool is_queued = ticket && desk.is_queued(id);
  try {
    if (const std::optional<TaskRecord> record = tasks.store().open_task(id);
        record && record->is_whole()) {
      const Result task = tasks.state_of(*record);
      const std::optional<Veil> veil = task.harness.empty() ? std::nullopt : veil_for(*record);
      return veil ? veil->over_result(task) : task;
    }
  } catch (const Error&) {
    if (!ticket) throw;  // Otherwise it has just been refused.
  }
  return is_queued ? std::optional(ticket->queued()) : ticket ? desk.unstarted(id) : std::nullopt;
}

Result Call::state() const {
  const std::string id = text("id");
  const bool sees_all = principal.allowance.sees_all();
  const std::optional<Ticket> ticket =
      sees_all ? desk.find_anybodys(id) : desk.find(principal.name(), id);
  if (std::optional<Result> result = ticket || sees_all ? state_of(id, ticket) : std::nullopt)
    return std::move(*result);
  throw Rejection(404, format("there is no task {}", id), "see GET /v1/tasks");
}

std::optional<Veil> Call::veil_for(const TaskRecord& record) const {
  const Value harness = record.definition().harness;
  if (harness.is_null() || principal.allowance.sees_all() ||
      may_read(Registry(principal.context).revision(harness["digest"].text()), principal))
    return std::nullopt;
  return Veil(harness);
}

// What is run or written in a harness's task would be checked as the harness's own work.
TaskRecord Call::record_to_change() const {
  TaskRecord found = record();
  if (!found.definition().harness.is_null() && !principal.allowance.sees_all())
    throw Rejection(403, "a harness's task runs only what was approved",
                    "send it a message instead");
  return found;
}

TaskRecord Call::record() const {
  const Result task = state();
  std::optional<TaskRecord> found =
      task.status == Status::kQueued ? std::nullopt : tasks.store().open_task(task.id);
  if (!found)
    throw Rejection(
        409, format("task {} has not started: it is {}", task.id, status_name(task.status)),
        has_ended(task.status) ? "see its reason" : "wait for it, with ?wait=60&until=started");
  return std::move(*found);
}

}  // namespace stockade::service
