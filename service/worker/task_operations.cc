// The operations that create, find, end and remove tasks, and that describe the service.

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <map>
#include <set>

#include "base/clock.h"
#include "base/digest.h"
#include "base/json.h"
#include "base/text.h"
#include "engine/harnesses/send.h"
#include "engine/tasks/cancel.h"
#include "engine/tasks/removal.h"
#include "policies/harness/form.h"
#include "protocol/service.h"
#include "service/worker/call.h"
#include "service/worker/submission.h"

namespace stockade::service {
namespace {

using Words = std::vector<std::string>;

// Answers a request whose Idempotency-Key has a task already.
void answer_again(const Call& call, const store::QueueEntry& earlier,
                  const std::string& request_digest) {
  if (earlier.request_digest != request_digest)
    throw Error(ErrorKind::kConflict,
                format("task {} has this Idempotency-Key, and another request", earlier.id),
                "use a new key");
  const std::optional<store::Result> task = call.state_of(earlier.id, earlier);
  if (!task)
    throw Error(ErrorKind::kConflict,
                format("task {} had this Idempotency-Key, and has been removed", earlier.id),
                "use a new key");
  call.answer(task->to_value());
}

void create_task(Call& call) {
  const std::string& caller = call.principal.name();
  const std::string given = call.text("Idempotency-Key");
  const std::string key = given.empty() ? random_bytes(16) : given;
  store::QueueEntry queue_entry{call.principal.broker.task_id(call.queue_store, caller, key),
                                caller,
                                utc_text(now_nanoseconds()),
                                {},
                                sha256_hex(to_json(policies::sorted(call.body)))};
  if (const std::optional<store::QueueEntry> earlier =
          call.queue_store.find(caller, queue_entry.id))
    return answer_again(call, *earlier, queue_entry.request_digest);
  if (call.job.is_queue_full)
    throw Error(ErrorKind::kBusy, "the queue is full", "try again when some tasks have ended");
  queue_entry.request = pinned(call.body, call.principal);
  if (const Value& parent = call.body["fork"]; !parent.is_null() &&
                                               !call.queue_store.find(caller, parent.text()) &&
                                               !call.principal.allowance.is_operator())
    throw no_such_task(parent.text());
  // Planned now only so that a bad request is refused before it is queued.
  plan_request(queue_entry.request, call.principal, call.job.service);
  if (!call.principal.broker.accept(call.queue_store, queue_entry, key))
    return answer_again(call, call.queue_store.find(caller, queue_entry.id).value(),
                        queue_entry.request_digest);
  call.answer(queue_entry.queued().to_value(), 202);
}

constexpr Operation kCreateTask{
    .name = protocol::kCreateTask,
    .route = "POST /v1/tasks",
    .summary =
        "Queue a command, an idle sandbox or an approved harness. 200 if the key has a task "
        "already.",
    .scopes = "run",
    .handle = create_task,
    .interface = R"toml(
parameters.Idempotency-Key = { in = "header", description = "The same key and request give the same task.", schema = { type = "string", maxLength = 255 } }
body = "NewTask"
answers.202 = "Task"
answers.200 = "Task"

[schemas.NewTask]
type = "object"
additionalProperties = false
[schemas.NewTask.properties]
command = { type = "array", minItems = 1, maxItems = 10000, items.type = "string", description = "With neither this nor a harness, the task idles." }
harness = { type = "string", maxLength = 64 }
fork = { type = "string", pattern = "^[0-9a-f]{12}$", description = "A task of the same caller, whose policy and files this one starts with." }
digest = { type = "string", pattern = "^[0-9a-f]{64}$", description = "Refuse unless this is the approved revision." }
input = { description = "For a harness: text, or any other JSON." }
workspace = { type = "string", maxLength = 4095, description = "A directory of the host. By default, an empty one at /workspace." }
policy = { type = "object", description = "A policy, as JSON. For a harness, only lower limits." }
checks = { type = "array", maxItems = 16, items = { type = "string", minLength = 1, maxLength = 4096 } }
disposable = { type = "boolean", description = "Retention may remove it with its unapplied changes." }
labels = { type = "object", maxProperties = 31, additionalProperties = { type = "string", maxLength = 256 } }
)toml",
};

// Maps "TIME_ID" to the task's caller, newest first, for each task that this caller may see. The
// key is the cursor of a page. A task from the command line has no caller.
std::map<std::string, std::string, std::greater<>> visible_tasks(const Call& call) {
  const bool sees_all = call.principal.allowance.sees_all();
  std::map<std::string, std::string, std::greater<>> visible;
  std::set<std::string> submitted;
  for (const std::string& caller :
       sees_all ? call.queue_store.callers() : Words{call.principal.name()}) {
    for (const auto& [time, id] : call.queue_store.times_and_ids(caller)) {
      visible[format("{}_{}", time, id)] = caller;
      submitted.insert(id);
    }
  }
  for (const std::string& id : sees_all ? call.tasks.store().task_ids() : Words()) {
    const std::optional<store::TaskRecord> record =
        submitted.contains(id) ? std::nullopt : call.tasks.store().open_task(id);
    if (const auto made =
            record ? record->access().status_at(record->fd(), "task.json") : std::nullopt)
      visible[format("{}_{}", utc_text(nanoseconds_of(made->st_mtim)), id)];
  }
  return visible;
}

void list_tasks(Call& call) {
  const auto visible = visible_tasks(call);
  const size_t most = call.parameters["limit"].maybe<size_t>().value_or(50);
  const std::string wanted = call.text("status");
  Value tasks = Value::Array{};
  auto entry =
      call.text("after").empty() ? visible.begin() : visible.upper_bound(call.text("after"));
  for (; entry != visible.end() && tasks.items().size() < std::clamp<size_t>(most, 1, 500);
       ++entry) {
    const std::string id = entry->first.substr(entry->first.find('_') + 1);
    if (wanted == "live" && !call.queue_store.is_queued(id) && !call.tasks.store().is_claimed(id))
      continue;
    const std::optional<store::Result> task = call.state_of(
        id, entry->second.empty() ? std::nullopt : call.queue_store.find(entry->second, id));
    if (task && (wanted.empty() || wanted == store::status_name(task->status) ||
                 (wanted == "live" && !store::has_ended(task->status))))
      tasks.push(task->to_value());
  }
  call.answer(Object{{"tasks", std::move(tasks)},
                     {"next", entry == visible.end() ? Value() : std::prev(entry)->first}});
}

constexpr Operation kListTasks{
    .name = "list_tasks",
    .route = "GET /v1/tasks",
    .summary = "A page of tasks, newest first.",
    .scopes = "read",
    .handle = list_tasks,
    .interface = R"toml(
parameters.limit = { in = "query", schema = { type = "integer", minimum = 1, maximum = 500, default = 50 } }
parameters.after = { in = "query", description = "The last page's next.", schema = { type = "string", maxLength = 64 } }
parameters.status = { in = "query", schema = { type = "string", enum = ["live", "queued", "running", "waiting", "verifying", "exited", "signaled", "success", "verify_failed", "timeout", "limit", "cancelled", "refused", "error", "lost", "checkpoint"] } }
answers.200 = "Tasks"

[schemas.Tasks]
type = "object"
required = ["tasks", "next"]
properties = { tasks = { type = "array", items."$ref" = "#/components/schemas/Task" }, next.type = ["string", "null"] }
)toml",
};

// Asks the supervisor, since the journal shows the end of a set-up before the command has begun.
bool is_past_starting(const Call& call, const store::Result& task) {
  if (!store::is_running(task.status)) return task.status != store::Status::kQueued;
  return call.tasks.is_ready(call.record());
}

void show_task(Call& call) {
  const auto deadline = std::chrono::steady_clock::now() +
                        std::chrono::seconds(call.parameters["wait"].maybe<int>().value_or(0));
  for (int pause = 2;; pause = std::min(2 * pause, 100)) {
    const store::Result task = call.state();
    const bool awaits_start = call.text("until") == "started";
    const bool has_arrived =
        awaits_start ? is_past_starting(call, task) : store::has_ended(task.status);
    if (has_arrived || std::chrono::steady_clock::now() >= deadline) {
      Value described = task.to_value();
      if (awaits_start) described.add("started", has_arrived);
      return call.answer(described);
    }
    call.pause(pause);
  }
}

constexpr Operation kShowTask{
    .name = "show_task",
    .route = "GET /v1/tasks/{id}",
    .summary = "How a task stands.",
    .scopes = "read run",
    .handle = show_task,
    .interface = R"toml(
parameters.wait = { in = "query", description = "Seconds to wait for it.", schema = { type = "integer", minimum = 0, maximum = 300 } }
parameters.until = { in = "query", schema = { type = "string", enum = ["ended", "started"], default = "ended" } }
answers.200 = "Task"

[schemas.Task]
type = "object"
description = "The result of stockade show --json. Fields may be added."
required = ["format", "id", "status", "reason", "digest", "usage", "enforced", "checks"]
[schemas.Task.properties]
id.type = "string"
status.enum = ["queued", "running", "waiting", "verifying", "exited", "signaled", "success", "verify_failed", "timeout", "limit", "cancelled", "refused", "error", "lost", "checkpoint"]
exit_code.type = ["integer", "null"]
signal.type = ["integer", "null"]
limit.type = ["string", "null"]
reason.type = "string"
digest.type = "string"
output.type = ["string", "null"]
labels = { type = "object", additionalProperties.type = "string" }
usage.type = "object"
enforced.type = "object"
checks = { type = "array", items = { type = "object", required = ["name", "started", "passed", "feedback"] } }
)toml",
};

// Cancels the call's task, whether it is queued or running, and returns when it has ended.
void end_task(const Call& call, std::chrono::milliseconds grace) {
  const std::string id = call.state().id;
  if (const Fd held = call.queue_store.hold(id); held && !call.tasks.store().has_begun(id)) {
    call.queue_store.end_unstarted(store::QueueStore::read(held.get()), store::Status::kCancelled,
                                   Error("it was cancelled before it started"));
    call.principal.broker.announce_withdrawal(id);
  }
  // Until the supervisor has been told, this carries on even if the caller hangs up.
  for (bool is_told = false; !store::has_ended(call.state().status);) {
    if (!is_told) {
      const std::optional<store::TaskRecord> record = call.tasks.store().open_task(id);
      is_told = record && engine::try_cancel(call.tasks, *record, grace);
    }
    if (is_told) {
      call.pause(5);
    } else {
      usleep(5000);
    }
  }
}

void cancel_task(Call& call) {
  end_task(call, std::chrono::milliseconds(call.body["grace_ms"].maybe<int64_t>().value_or(5000)));
  call.answer(call.state().to_value());
}

constexpr Operation kCancelTask{
    .name = "cancel_task",
    .route = "POST /v1/tasks/{id}/cancel",
    .summary = "End a task. It answers once all is released.",
    .scopes = "run",
    .handle = cancel_task,
    .interface = R"toml(
body = "Cancellation"
answers.200 = "Task"

[schemas.Cancellation]
type = "object"
additionalProperties = false
properties.grace_ms = { type = "integer", minimum = 0, maximum = 300000, default = 5000 }
)toml",
};

void tie_task(Call& call) {
  constexpr int kHeartbeatMs = 5000;
  constexpr int kLauncherDiesWithinUs = 500'000;
  call.state();
  const Fd events = call.answer_with_events();
  for (pollfd gone{call.front.fd(), POLLRDHUP, 0}; poll(&gone, 1, kHeartbeatMs) == 0;) {
    if (store::has_ended(call.state().status)) return;
    std::ignore = write(events.get(), "\n", 1);  // Only a write shows that a peer has vanished.
  }
  // The channel also closes when the service stops, which must not cancel the task. In that case
  // this worker is killed during the sleep.
  usleep(kLauncherDiesWithinUs);
  end_task(call, {});
}

constexpr Operation kTieTask{
    .name = "tie_task",
    .route = "POST /v1/tasks/{id}/tie",
    .summary = "Stays open while the task is live. Hanging up cancels the task.",
    .scopes = "run",
    .handle = tie_task,
    .interface = R"(media = ["text/event-stream"])",
};

void remove_task(Call& call) {
  if (const std::string id = call.state().id; call.queue_store.forget_unstarted(id))
    return call.answer(engine::RemoveResult{.removed = {{.id = id}}}.to_value());
  const engine::RemoveResult result =
      engine::remove_tasks(call.context, {.tasks = {.names = {call.record().id()}}});
  for (const Error& failure : result.failures)
    throw Error(ErrorKind::kConflict, failure.what(), failure.cure());
  call.answer_indented(result.to_value());
}

constexpr Operation kRemoveTask{
    .name = "remove_task",
    .route = "DELETE /v1/tasks/{id}",
    .summary = "Remove an ended task.",
    .scopes = "run",
    .handle = remove_task,
    .interface = R"(answers.200 = { type = "object" })",
};

void send_message(Call& call) {
  const std::string id = call.record().id();
  call.answer_indented(failing_as_invalid([&] {
    return engine::send_message(call.context, {id, call.body["text"].text()}).to_value();
  }));
}

constexpr Operation kSendMessage{
    .name = "send_message",
    .route = "POST /v1/tasks/{id}/messages",
    .summary = "Give a harness's model a message.",
    .scopes = "run",
    .handle = send_message,
    .interface = R"toml(
body = "Message"
answers.200 = { type = "object" }

[schemas.Message]
type = "object"
additionalProperties = false
required = ["text"]
properties.text = { type = "string", minLength = 1, maxLength = 32768 }
)toml",
};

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
  call.answer_bytes(text, "text/plain; version=0.0.4");
}

constexpr Operation kShowMetrics{
    .name = "show_metrics",
    .route = "GET /metrics",
    .summary = "Prometheus metrics.",
    .scopes = "read",
    .handle = show_metrics,
    .interface = R"(media = ["text/plain"])",
};

void show_caller(Call& call) {
  call.answer(Object{{"name", call.principal.name()},
                     {"scopes", Value::list(call.principal.allowance.scopes)}});
}

constexpr Operation kShowCaller{
    .name = "show_caller",
    .route = "GET /v1/caller",
    .summary = "Who is calling.",
    .scopes = "run read approve operate",
    .handle = show_caller,
    .interface = R"toml(
answers.200 = "Caller"

[schemas.Caller]
type = "object"
required = ["name", "scopes"]
properties = { name.type = "string", scopes = { type = "array", items.type = "string" } }
)toml",
};

}  // namespace

std::span<const Operation> task_operations() {
  static constexpr std::array kAll = {kCreateTask,  kListTasks,   kShowTask,
                                      kCancelTask,  kTieTask,     kRemoveTask,
                                      kSendMessage, kShowMetrics, kShowCaller};
  return kAll;
}

}  // namespace stockade::service
