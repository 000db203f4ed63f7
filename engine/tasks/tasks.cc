#include "engine/tasks/tasks.h"

#include <sys/file.h>

#include <algorithm>
#include <set>
#include <span>
#include <utility>

#include "base/digest.h"
#include "base/json.h"
#include "base/text.h"
#include "engine/tasks/turns.h"
#include "protocol/control.h"
#include "store/last_task.h"
#include "store/migration.h"

namespace stockade::engine {
namespace {

bool has_label(const store::Result& task, const std::string& wanted) {
  const size_t equals = wanted.find('=');
  const auto label = task.labels.find(wanted.substr(0, equals));
  return label != task.labels.end() &&
         (equals == std::string::npos || label->second == wanted.substr(equals + 1));
}

}  // namespace

bool sweep(const Context& context) try {
  for (const std::string& failure :
       context.broker->sweep(context.home.state, context.wait_notice()))
    context.notify({"warning: " + failure});
  return true;
} catch (const Error& error) {
  context.warn(error.at("warning: cleaning up after earlier tasks"));
  return false;
}

std::vector<std::string> Tasks::claimed_ids() const {
  return store_.access().list_directory(store_.directory("live").get());
}

std::vector<store::Result> Tasks::list(bool only_live,
                                       const std::vector<std::string>& labels) const {
  std::vector<store::Result> tasks;
  for (const std::string& id : only_live ? claimed_ids() : store_.task_ids()) {
    const std::optional<store::TaskRecord> record = store_.open_task(id);
    if (!record || !record->is_whole()) continue;
    try {
      store::Result task = record->result();
      if (!store::has_ended(task.status) && !store_.is_claimed(id)) task = state_of(*record);
      const bool has_labels =
          std::ranges::all_of(labels, [&](const std::string& l) { return has_label(task, l); });
      if (has_labels && !(only_live && store::has_ended(task.status)))
        tasks.push_back(std::move(task));
    } catch (const Error& error) {
      if (record->is_whole()) context_.warn(error.at("warning: task " + id));
    }
  }
  std::ranges::sort(tasks, std::greater(), &store::Result::created);
  return tasks;
}

store::TaskRecord Tasks::find_last(Intent intent) const {
  const auto warn = [&](const Error& error) { context_.warn(error); };
  const std::string& here = context_.caller.directory;
  if (std::optional<store::TaskRecord> own = store::newest_task_of(store_, here, warn))
    return std::move(*own);
  std::optional<store::TaskRecord> other = store::newest_task(store_, warn);
  if (!other) {
    throw Error(ErrorKind::kNotFound, format("there is no task \"{}\"", store::kLastLink),
                suggest(list(false)));
  }
  const std::string problem =
      format("no task was started from {} or has it in its workspace; the newest of all is {}",
             here, other->id());
  if (intent == Intent::kChange) {
    throw Error(ErrorKind::kNotFound,
                format("\"{}\": {}, started from {}", store::kLastLink, problem,
                       other->definition().caller.directory),
                format("go there, or name it by its id, {}", other->id()));
  }
  context_.notify({.text = problem, .show = Notice::Show::kOnTerminal});
  return std::move(*other);
}

std::string name_of_member(const std::string& group, const std::string& service) {
  std::string name = format("{}.{}", group, service);
  return name.size() <= 64 ? name : format("{:.47}.{:.16}", name, sha256_hex(name));
}

store::TaskRecord Tasks::find(const std::string& name, Intent intent) const {
  if (name == store::kLastLink) return find_last(intent);
  if (const size_t at = name.find('@'); at != std::string::npos && at > 0) {
    throw Error(format("\"{}\" names a turn, and this needs a task", name),
                format("name {} alone; a turn is for diff, fork, resume, apply, checkpoint, image "
                       "commit, and cp out of it",
                       name.substr(0, at)));
  }
  if (const size_t slash = name.find('/');
      slash != std::string::npos && slash > 0 && slash == name.rfind('/'))
    return find(name_of_member(name.substr(0, slash), name.substr(slash + 1)), intent);
  std::optional<store::TaskRecord> record = store_.open_task(name);
  if (!record) record = store_.follow(store::name_link(name));
  if (record && record->is_whole()) return std::move(*record);

  std::vector<std::string> ids = store_.task_ids();
  std::erase_if(ids, [&](const std::string& id) { return name.empty() || !id.starts_with(name); });
  if (ids.size() == 1) record = store_.open_task(ids[0]);
  if (record && record->is_whole()) return std::move(*record);

  std::vector<store::Result> tasks = list(false);
  // The name's link may lead to a removed task, while an older task has the same name.
  const auto newest = std::ranges::find_if(
      tasks, [&](const store::Result& task) { return !name.empty() && task.name == name; });
  if (newest != tasks.end()) return store_.open_task(newest->id).value();
  if (ids.size() < 2)
    throw Error(ErrorKind::kNotFound, format("there is no task \"{}\"", name), suggest(tasks));
  std::erase_if(tasks, [&](const store::Result& task) { return !task.id.starts_with(name); });
  throw Error(format("\"{}\" is the start of {} ids", name, ids.size()), suggest(tasks));
}

store::TaskRecord Tasks::find_with_turn(const std::string& name, Intent intent) const {
  const size_t at = name.find('@');
  if (at == std::string::npos || at == 0) return find(name, intent);
  return find_turn(find(name.substr(0, at), intent), name.substr(at + 1));
}

// Returns the cure for a name that matches no task, or several.
std::string Tasks::suggest(const std::vector<store::Result>& candidates) const {
  constexpr size_t kMostListed = 20;
  if (candidates.empty())
    return format("{} holds no tasks; root's are apart from a user's", store_.path());
  std::vector<std::string> names;
  for (const store::Result& task :
       std::span(candidates).first(std::min(kMostListed, candidates.size()))) {
    names.push_back(task.name.empty() ? task.id : format("{} ({})", task.id, task.name));
  }
  return format("name one of: {}{}", join(names, ", "),
                candidates.size() > kMostListed ? ", ... (stockade ps -a)" : "");
}

std::vector<std::string> Tasks::select(const TaskSelection& selection, Intent intent) const {
  if (selection.names.empty() && selection.labels.empty())
    throw Error("no task is named", "give an id or a --label");
  std::set<std::string> ids;
  for (const std::string& name : selection.names) ids.insert(find(name, intent).id());
  if (!selection.labels.empty()) {
    for (const store::Result& task : list(false, selection.labels)) ids.insert(task.id);
  }
  return {ids.begin(), ids.end()};
}

BoundedWait Tasks::wait_for(const store::TaskRecord& record, const char* what,
                            WaitLimits limits) const {
  return {format("task {} {}", record.id(), what),
          [this, id = record.id()] { return store_.claim_holders(id); }, store_.wait_notice(),
          limits};
}

void Tasks::collect_if_abandoned(const store::TaskRecord& record) const {
  if (store_.is_held(record.id()) || !store_.is_claimed(record.id())) return;
  if (sweep(context_) || !store_.is_claimed(record.id())) return;
  throw Error(
      format("the supervisor of task {} died, and what it left cannot be collected", record.id()),
      "mend what the warning above names, and try again");
}

store::Result Tasks::state_of(const store::TaskRecord& record) const {
  BoundedWait wait = wait_for(record, "to be sealed");
  for (bool was_swept = false;; wait.pause()) {
    const bool is_claimed = store_.is_claimed(record.id());
    if (!record.is_whole())
      throw Error(ErrorKind::kNotFound, format("task {} was refused or removed", record.id()),
                  "see stockade ps -a");
    store::Result task = record.result();
    // The record is settled if it is live and claimed, or ended and released.
    if (store::has_ended(task.status) != is_claimed) return task;
    if (!is_claimed) {
      if (std::exchange(was_swept, true)) {
        throw Error(
            format("the record of task {} cannot be closed: it is damaged, or the disk is full",
                   record.id()),
            "free some space, or remove the task");
      }
      // A crash of the host lost the task's claim, and a sweep only visits tasks that have one.
      context_.broker->restore_claim(store_, record);
    }
    collect_if_abandoned(record);
  }
}

void Tasks::await_seals() const {
  for (const std::string& id : claimed_ids()) {
    const std::optional<store::TaskRecord> record = store_.open_task(id);
    try {
      if (record && record->is_whole()) state_of(*record);
    } catch (const Error& error) {
      if (record->is_whole()) context_.warn(error.at("warning"));
    }
  }
}

store::Result Tasks::await_end(const store::TaskRecord& record) const {
  for (;;) {
    if (store::Result task = state_of(record); store::has_ended(task.status)) return task;
    store_.await_claim(record.id());
    BoundedWait wait = wait_for(record, "to be collected");
    for (; store_.is_claimed(record.id()) && !store_.is_held(record.id()); wait.pause())
      collect_if_abandoned(record);
  }
}

std::unique_ptr<Channel> Tasks::try_connect(const store::TaskRecord& record) const try {
  Fd socket = context_.broker->connect(record, store_.wait_notice());
  return socket ? std::make_unique<Channel>(std::move(socket)) : nullptr;
} catch (const Error& error) {
  if (error.code() != ECONNREFUSED && error.code() != ENOENT) throw;
  return nullptr;
}

bool Tasks::is_ready(const store::TaskRecord& record) const {
  const std::unique_ptr<Channel> channel = try_connect(record);
  return channel && protocol::send(*channel, protocol::request::Ready{}) &&
         protocol::receive<protocol::reply::Ready>(*channel);
}

std::unique_ptr<Channel> Tasks::connect_or_throw(const store::TaskRecord& record) const {
  if (std::unique_ptr<Channel> channel = try_connect(record)) return channel;
  throw Error(ErrorKind::kConflict,
              format("task {} is not running: it is {}", record.id(),
                     store::status_name(state_of(record).status)),
              "carry it on with stockade resume, or fork it");
}

Fd Tasks::lock_task(const store::TaskRecord& record, int lock_kind) const {
  Fd held = record.open(".");
  lock_or_give_up(held.get(), lock_kind, "another command that uses task " + record.id(),
                  store_.wait_notice());
  return held;
}

Fd Tasks::hold_ended(const store::TaskRecord& record, int lock_kind) const {
  Fd held = lock_task(record, lock_kind);
  if (const store::Status status = state_of(record).status; !store::has_ended(status)) {
    throw Error(ErrorKind::kConflict,
                format("task {} is {}", record.id(), store::status_name(status)),
                "wait for it, cancel it, or use a checkpoint of it");
  }
  return held;
}

void Tasks::record_merge(const store::TaskRecord& record, bool is_live,
                         const store::MergeEvent& event) const {
  if (!is_live) return context_.broker->record_merge(store_, record, event);
  const std::unique_ptr<Channel> supervisor = connect_or_throw(record);
  protocol::send(*supervisor, protocol::request::RecordMerge{
                                  event.type, record.definition().caller.uid, event.branch,
                                  sealed_file("paths", to_byte_json(event.paths))});
  protocol::expect<protocol::reply::ChangeOutcome>(*supervisor);
}

void Tasks::migrate(const store::TaskRecord& record) const {
  if (!store::awaits_migration(record)) return;
  if (!store::has_ended(state_of(record).status)) {
    throw Error(ErrorKind::kConflict,
                format("an earlier Stockade is running task {}, so its changes cannot be read "
                       "until it ends",
                       record.id()),
                "wait for it, or cancel it");
  }
  context_.broker->migrate(record, store_.wait_notice());
}

LockedLayers Tasks::lock_layers(const store::TaskRecord& record) const {
  if (record.turn()) return {record.layers(), false, lock_task(record, LOCK_SH)};
  migrate(record);
  // A live task that cannot be frozen is starting, ending or being checked.
  BoundedWait wait = wait_for(record, "to run or end", {.idle = std::chrono::minutes(10)});
  for (store::Status status{}; !store::has_ended(status = state_of(record).status); wait.pause()) {
    if (store::is_running(status)) {
      if (auto frozen = context_.broker->freeze(record, store_.wait_notice()))
        return {std::move(frozen->layers), true, std::move(frozen->connection)};
    }
    collect_if_abandoned(record);
  }
  Fd held = hold_ended(record, LOCK_SH);
  return {record.layers(), false, std::move(held)};
}

}  // namespace stockade::engine
