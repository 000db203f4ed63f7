// Making tasks, finding them, and reviewing what they did.

#include <poll.h>
#include <unistd.h>
#include <algorithm>
#include "base/clock.h"
#include "base/digest.h"
#include "base/json.h"
#include "base/text.h"
#include "policies/harness/form.h"
#include "service/worker/call.h"
#include "store/empty_workspace.h"

namespace stockade::service {
namespace {

using Words = std::vector<std::string>;

void answer_again(const Call& call, const Ticket& earlier, const std::string& request_digest) {
  if (earlier.request_digest != request_digest)
    throw Rejection(409,
                    format("task {} has this Idempotency-Key, and another request", earlier.id),
                    "use a new key");
  const std::optional<Result> task = call.state_of(earlier.id, earlier);
  if (!task)
    throw Rejection(409,
                    format("task {} had this Idempotency-Key, and has been removed", earlier.id),
                    "use a new key");
  call.answer(task->to_value());
}

void create_task(Call& call) {
  const std::string& caller = call.principal.name();
  const std::string given = call.text("Idempotency-Key");
  const std::string key = given.empty() ? random_bytes(16) : given;
  Ticket ticket{call.id_for(key),
                caller,
                utc_text(now_nanoseconds()),
                {},
                sha256_hex(to_json(sorted(call.body)))};
  if (const std::optional<Ticket> earlier = call.desk.find(caller, ticket.id))
    return answer_again(call, *earlier, ticket.request_digest);
  if (call.job.is_queue_full)
    throw Rejection(429, "the queue is full", "try again when some tasks have ended");
  ticket.request = pinned(call.body, call.principal);
  if (const Value& parent = call.body["fork"]; !parent.is_null() &&
                                               !call.desk.find(caller, parent.text()) &&
                                               !call.principal.allowance.is_operator())
    throw Rejection(404, format("there is no task {}", parent.text()), "see GET /v1/tasks");
  plan_request(ticket.request, call.principal, call.job.charter);
  if (!call.accept(ticket, key))
    return answer_again(call, call.desk.find(caller, ticket.id).value(), ticket.request_digest);
  call.answer(ticket.queued().to_value(), 202);
}

// Each by its place in time, newest first, with its caller if it has a ticket.
std::map<std::string, std::string, std::greater<>> places_of_tasks(const Call& call) {
  const bool sees_all = call.principal.allowance.sees_all();
  std::map<std::string, std::string, std::greater<>> places;
  std::set<std::string> ticketed;
  for (const std::string& caller : sees_all ? call.desk.callers() : Words{call.principal.name()}) {
    for (const auto& [time, id] : call.desk.times_and_ids(caller)) {
      places[format("{}_{}", time, id)] = caller;
      ticketed.insert(id);
    }
  }
  for (const std::string& id : sees_all ? call.tasks.store().task_ids() : Words()) {
    const std::optional<TaskRecord> record =
        ticketed.contains(id) ? std::nullopt : call.tasks.store().open_task(id);
    if (const auto made = record ? status_at(record->fd(), "task.json") : std::nullopt)
      places[format("{}_{}", utc_text(nanoseconds_of(made->st_mtim)), id)];
  }
  return places;
}

void list_tasks(Call& call) {
  const auto places = places_of_tasks(call);
  const size_t most = call.parameters["limit"].maybe<size_t>().value_or(50);
  const std::string wanted = call.text("status");
  Value tasks = Value::Array{};
  auto place = call.text("after").empty() ? places.begin() : places.upper_bound(call.text("after"));
  for (; place != places.end() && tasks.items().size() < std::clamp<size_t>(most, 1, 500);
       ++place) {
    const std::string id = place->first.substr(place->first.find('_') + 1);
    if (wanted == "live" && !call.desk.is_queued(id) && !call.tasks.store().is_claimed(id))
      continue;
    const std::optional<Result> task =
        call.state_of(id, place->second.empty() ? std::nullopt : call.desk.find(place->second, id));
    if (task && (wanted.empty() || wanted == status_name(task->status) ||
                 (wanted == "live" && !has_ended(task->status))))
      tasks.push(task->to_value());
  }
  call.answer(Object{{"tasks", std::move(tasks)},
                     {"next", place == places.end() ? Value() : std::prev(place)->first}});
}

// Only the supervisor knows: the journal has the end of a set-up before the command has begun.
bool is_past_starting(const Call& call, const Result& task) {
  if (!is_running(task.status)) return task.status != Status::kQueued;
  const std::unique_ptr<Channel> channel = Tasks::connect(call.record());
  const std::optional<Message> answer =
      channel && channel->send(request::kReady) ? channel->receive() : std::nullopt;
  return answer && answer->type == request::kReady;
}

void show_task(Call& call) {
  const auto deadline = std::chrono::steady_clock::now() +
                        std::chrono::seconds(call.parameters["wait"].maybe<int>().value_or(0));
  for (int pause = 2;; pause = std::min(2 * pause, 100)) {
    const Result task = call.state();
    const bool awaits_start = call.text("until") == "started";
    const bool is_there = awaits_start ? is_past_starting(call, task) : has_ended(task.status);
    if (is_there || std::chrono::steady_clock::now() >= deadline) {
      Value described = task.to_value();
      if (awaits_start) described.add("started", is_there);
      return call.answer(described);
    }
    call.pause(pause);
  }
}

void end_task(const Call& call, int64_t grace_ms) {
  const std::string id = call.state().id;
  if (const Fd held = call.desk.hold(id); held && !call.tasks.store().has_begun(id)) {
    call.desk.end_unstarted(Desk::read(held.get()), Status::kCancelled,
                            Error("it was cancelled before it started"));
    call.withdraw(id);
  }
  for (bool is_told = false; !has_ended(call.state().status);
       is_told ? call.pause(5) : void(usleep(5000))) {
    const std::optional<TaskRecord> record =
        is_told ? std::nullopt : call.tasks.store().open_task(id);
    const std::unique_ptr<Channel> channel = record ? Tasks::connect(*record) : nullptr;
    is_told = is_told || (channel && channel->send(request::kCancel, {{"grace_ms", grace_ms}}));
  }
}

void cancel_task(Call& call) {
  end_task(call, call.body["grace_ms"].maybe<int64_t>().value_or(5000));
  call.answer(call.state().to_value());
}

// The line feeds are how a peer that has vanished is noticed.
void tie_task(Call& call) {
  constexpr int kHeartbeatMs = 5000;
  constexpr int kLauncherDiesWithinUs = 500'000;
  call.state();
  Pipe pipe = make_pipe();
  call.answer_from(pipe.reader.get(), "text/event-stream");
  pipe.reader.close();
  for (pollfd gone{call.front.fd(), POLLRDHUP, 0}; poll(&gone, 1, kHeartbeatMs) == 0;) {
    if (has_ended(call.state().status)) return;
    std::ignore = write(pipe.writer.get(), "\n", 1);
  }
  usleep(kLauncherDiesWithinUs);  // If it is the service that is going, this goes with it first.
  end_task(call, 0);
}

void remove_task(Call& call) {
  if (const std::string id = call.state().id; call.desk.forget_unstarted(id))
    return call.answer(Object{
        {"removed", Value::Array{Object{{"id", id}, {"bytes", 0}, {"unapplied_changes", false}}}}});
  call.answer_as({"rm", "--json", call.record().id()});
}

void send_message(Call& call) {
  call.answer_as({"send", "--json", "--", call.record().id(), call.body["text"].text()});
}

void show_diff(Call& call) {
  Words words = {"diff", "--json", call.record().id()};
  for (const std::string option : {"patch", "ignored", "protected"}) {
    if (to_json(call.parameters[option]) == "true") words.push_back("--" + option);
  }
  call.answer_as(words);
}

void apply_changes(Call& call) {
  const Allowance& allowance = call.principal.allowance;
  const TaskRecord record = call.record();
  const Definition definition = record.definition();
  if (is_empty_workspace(definition.workspace_source))
    throw Rejection(409, "the task named no workspace", "fetch its files instead");
  for (const CopiedRoot& root : definition.roots) {
    if (!allowance.reach.holds(root.source, true))
      throw Rejection(403, format("the caller {} may not write to {}", allowance.name, root.source),
                      "ask the operator for it");
  }
  Words words = {"apply", "--json", record.id()};
  for (const auto& [key, flag] : {std::pair{"dry_run", "--dry-run"},
                                  {"ignored", "--ignored"},
                                  {"protected", "--protected"}}) {
    if (to_json(call.body[key]) == "true") words.emplace_back(flag);
  }
  words.emplace_back("--");
  if (!call.body["paths"].is_null())
    std::ranges::copy(call.body["paths"].texts(), std::back_inserter(words));
  call.answer_as(words);
}

void show_audit(Call& call) {
  call.answer_as({"audit", "--json", call.record().id()});
}

void show_report(Call& call) {
  const TaskRecord record = call.record();
  Words words = {"report", record.id()};
  if (call.veil_for(record)) words.emplace_back("--no-definition");
  call.answer_as(words, "text/html; charset=utf-8");
}

void show_metrics(Call& call) {
  std::string text =
      "# HELP stockade_tasks Tasks that have been accepted and have not ended.\n# TYPE "
      "stockade_tasks gauge\n";
  for (const auto& [caller, count] : call.job.counts) {
    text += format(
        "stockade_tasks{{caller=\"{0}\",state=\"queued\"}} "
        "{1}\nstockade_tasks{{caller=\"{0}\",state=\"running\"}} {2}\n",
        caller, count.waiting, count.running);
  }
  call.answer_from(sealed_file("metrics", text).get(), "text/plain; version=0.0.4");
}

void show_caller(Call& call) {
  call.answer(Object{{"name", call.principal.name()},
                     {"scopes", Value::list(call.principal.allowance.scopes)}});
}

constexpr auto kTaskOperations = std::to_array<Operation>({
    {kCreateTask, "run", create_task},
    {"list_tasks", "read", list_tasks},
    {"show_task", "read run", show_task},
    {"cancel_task", "run", cancel_task},
    {"tie_task", "run", tie_task},
    {"remove_task", "run", remove_task},
    {"send_message", "run", send_message},
    {"show_diff", "read", show_diff},
    {"apply_changes", "run", apply_changes},
    {"show_audit", "read", show_audit},
    {"show_report", "read", show_report},
    {"show_metrics", "read", show_metrics},
    {"show_caller", "run read approve operate", show_caller},
});

}  // namespace

std::span<const Operation> task_operations() {
  return kTaskOperations;
}

}  // namespace stockade::service
