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

void answer_again(const Call& call, const store::QueueEntry& earlier,
                  const std::string& request_digest) {
  if (earlier.request_digest != request_digest)
    throw protocol::Rejection(
        409, format("task {} has this Idempotency-Key, and another request", earlier.id),
        "use a new key");
  const std::optional<store::Result> task = call.state_of(earlier.id, earlier);
  if (!task)
    throw protocol::Rejection(
        409, format("task {} had this Idempotency-Key, and has been removed", earlier.id),
        "use a new key");
  call.answer(task->to_value());
}

void create_task(Call& call) {
  const std::string& caller = call.principal.name();
  const std::string given = call.text("Idempotency-Key");
  const std::string key = given.empty() ? random_bytes(16) : given;
  store::QueueEntry queue_entry{call.id_for(key),
                                caller,
                                utc_text(now_nanoseconds()),
                                {},
                                sha256_hex(to_json(policies::sorted(call.body)))};
  if (const std::optional<store::QueueEntry> earlier =
          call.queue_store.find(caller, queue_entry.id))
    return answer_again(call, *earlier, queue_entry.request_digest);
  if (call.job.is_queue_full)
    throw protocol::Rejection(429, "the queue is full", "try again when some tasks have ended");
  queue_entry.request = pinned(call.body, call.principal);
  if (const Value& parent = call.body["fork"]; !parent.is_null() &&
                                               !call.queue_store.find(caller, parent.text()) &&
                                               !call.principal.allowance.is_operator())
    throw protocol::Rejection(404, format("there is no task {}", parent.text()),
                              "see GET /v1/tasks");
  plan_request(queue_entry.request, call.principal, call.job.service_spec);
  if (!call.accept(queue_entry, key))
    return answer_again(call, call.queue_store.find(caller, queue_entry.id).value(),
                        queue_entry.request_digest);
  call.answer(queue_entry.queued().to_value(), 202);
}

// Each by its place in time, newest first, with its caller if it has a ticket.
std::map<std::string, std::string, std::greater<>> places_of_tasks(const Call& call) {
  const bool sees_all = call.principal.allowance.sees_all();
  std::map<std::string, std::string, std::greater<>> places;
  std::set<std::string> ticketed;
  for (const std::string& caller :
       sees_all ? call.queue_store.callers() : Words{call.principal.name()}) {
    for (const auto& [time, id] : call.queue_store.times_and_ids(caller)) {
      places[format("{}_{}", time, id)] = caller;
      ticketed.insert(id);
    }
  }
  for (const std::string& id : sees_all ? call.tasks.store().task_ids() : Words()) {
    const std::optional<store::TaskRecord> record =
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
    if (wanted == "live" && !call.queue_store.is_queued(id) && !call.tasks.store().is_claimed(id))
      continue;
    const std::optional<store::Result> task = call.state_of(
        id, place->second.empty() ? std::nullopt : call.queue_store.find(place->second, id));
    if (task && (wanted.empty() || wanted == store::status_name(task->status) ||
                 (wanted == "live" && !store::has_ended(task->status))))
      tasks.push(task->to_value());
  }
  call.answer(Object{{"tasks", std::move(tasks)},
                     {"next", place == places.end() ? Value() : std::prev(place)->first}});
}

// Only the supervisor knows: the journal has the end of a set-up before the command has begun.
bool is_past_starting(const Call& call, const store::Result& task) {
  if (!store::is_running(task.status)) return task.status != store::Status::kQueued;
  const std::unique_ptr<Channel> channel = engine::Tasks::connect(call.record());
  const std::optional<Message> answer =
      channel && channel->send(protocol::request::kReady) ? channel->receive() : std::nullopt;
  return answer && answer->type == protocol::request::kReady;
}

void show_task(Call& call) {
  const auto deadline = std::chrono::steady_clock::now() +
                        std::chrono::seconds(call.parameters["wait"].maybe<int>().value_or(0));
  for (int pause = 2;; pause = std::min(2 * pause, 100)) {
    const store::Result task = call.state();
    const bool awaits_start = call.text("until") == "started";
    const bool is_there =
        awaits_start ? is_past_starting(call, task) : store::has_ended(task.status);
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
  if (const Fd held = call.queue_store.hold(id); held && !call.tasks.store().has_begun(id)) {
    call.queue_store.end_unstarted(store::QueueStore::read(held.get()), store::Status::kCancelled,
                                   Error("it was cancelled before it started"));
    call.withdraw(id);
  }
  for (bool is_told = false; !store::has_ended(call.state().status);
       is_told ? call.pause(5) : void(usleep(5000))) {
    const std::optional<store::TaskRecord> record =
        is_told ? std::nullopt : call.tasks.store().open_task(id);
    const std::unique_ptr<Channel> channel = record ? engine::Tasks::connect(*record) : nullptr;
    is_told =
        is_told || (channel && channel->send(protocol::request::kCancel, {{"grace_ms", grace_ms}}));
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
    if (store::has_ended(call.state().status)) return;
    std::ignore = write(pipe.writer.get(), "\n", 1);
  }
  usleep(kLauncherDiesWithinUs);  // If it is the service that is going, this goes with it first.
  end_task(call, 0);
}

void remove_task(Call& call) {
  if (const std::string id = call.state().id; call.queue_store.forget_unstarted(id))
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
  const policies::Allowance& allowance = call.principal.allowance;
  const store::TaskRecord record = call.record();
  const store::Definition definition = record.definition();
  if (store::is_empty_workspace(definition.workspace_source))
    throw protocol::Rejection(409, "the task named no workspace", "fetch its files instead");
  for (const store::CopiedRoot& root : definition.roots) {
    if (!allowance.reach.holds(root.source, true))
      throw protocol::Rejection(
          403, format("the caller {} may not write to {}", allowance.name, root.source),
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
  const store::TaskRecord record = call.record();
  Words words = {"report", record.id()};
  if (call.check_redactor_for(record)) words.emplace_back("--no-definition");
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
    {protocol::kCreateTask, "run", create_task},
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
