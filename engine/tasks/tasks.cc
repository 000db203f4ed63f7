#include "engine/tasks/tasks.h"

#include <unistd.h>

#include <algorithm>

#include "base/console.h"
#include "base/os/broker_client.h"
#include "base/os/user_namespace.h"
#include "base/plain.h"
#include "base/text.h"
#include "protocol/broker.h"
#include "store/control_socket.h"
#include "store/last_task.h"
#include "store/sweep.h"

namespace stockade::engine {
namespace {

bool has_label(const store::Result& task, const std::string& wanted) {
  const size_t equals = wanted.find('=');
  const auto label = task.labels.find(wanted.substr(0, equals));
  return label != task.labels.end() &&
         (equals == std::string::npos || label->second == wanted.substr(equals + 1));
}

Message ask_about(const store::TaskRecord& record, std::string_view request) {
  return deputy()->ask(request, {{"id", record.id()}}, {});
}

}  // namespace

void unlock_task_files() {
  static bool is_done = geteuid() == 0 || deputy();
  // EINVAL: a thread that has been joined is not quite gone.
  for (int tries = 0; !is_done && tries < 100; ++tries) {
    try {
      take_charge_of_own_files();
      is_done = true;
    } catch (const Error& error) {
      is_done = error.code() != EINVAL;  // Without it, most files can still be read.
      usleep(1000);
    }
  }
}

std::vector<store::Result> Tasks::list(bool only_live,
                                       const std::vector<std::string>& labels) const {
  std::vector<store::Result> tasks;
  for (const std::string& id :
       only_live ? list_directory(store_.directory("live").get()) : store_.task_ids()) {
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
      if (record->is_whole()) tell(error.at("warning: task " + id));
    }
  }
  std::ranges::sort(tasks, std::greater(), &store::Result::created);
  return tasks;
}

store::TaskRecord Tasks::find_last() const {
  const std::string& here = context_.caller.directory;
  if (std::optional<store::TaskRecord> own = store::newest_task_of(store_, here))
    return std::move(*own);
  std::optional<store::TaskRecord> other = store::newest_task(store_);
  if (!other) throw not_found(format("there is no task \"{}\"", store::kLastLink), list(false));
  const std::string problem =
      format("no task was started from {} or has it in its workspace; the newest of all is {}",
             here, other->id());
  if (!context_.only_reads) {
    throw Error(format("\"{}\": {}, started from {}", store::kLastLink, problem,
                       other->definition().caller.directory),
                format("go there, or name it by its id, {}", other->id()));
  }
  if (isatty(STDERR_FILENO) == 1) tell(problem);
  return std::move(*other);
}

store::TaskRecord Tasks::find(const std::string& name) const {
  if (name == store::kLastLink) return find_last();
  std::optional<store::TaskRecord> record = store_.open_task(name);
  if (!record) record = store_.follow(store::name_link(name));
  if (record && record->is_whole()) return std::move(*record);

  std::vector<std::string> ids = store_.task_ids();
  std::erase_if(ids, [&](const std::string& id) { return name.empty() || !id.starts_with(name); });
  if (ids.size() == 1) record = store_.open_task(ids[0]);
  if (record && record->is_whole()) return std::move(*record);

  std::vector<store::Result> tasks = list(false);
  // A link may have led to a task that has been removed since.
  const auto newest = std::ranges::find_if(
      tasks, [&](const store::Result& task) { return !name.empty() && task.name == name; });
  if (newest != tasks.end()) return store_.open_task(newest->id).value();
  if (ids.size() < 2) throw not_found(format("there is no task \"{}\"", name), tasks);
  std::erase_if(tasks, [&](const store::Result& task) { return !task.id.starts_with(name); });
  throw not_found(format("\"{}\" is the start of {} ids", name, ids.size()), tasks);
}

Error Tasks::not_found(const std::string& problem,
                       const std::vector<store::Result>& candidates) const {
  constexpr size_t kMostListed = 20;
  if (candidates.empty())
    return Error(problem,
                 format("{} holds no tasks; root's are apart from a user's", store_.path()));
  std::vector<std::string> names;
  for (const store::Result& task :
       std::span(candidates).first(std::min(kMostListed, candidates.size()))) {
    names.push_back(task.name.empty() ? task.id : format("{} ({})", task.id, task.name));
  }
  return Error(problem, format("name one of: {}{}", join(names, ", "),
                               candidates.size() > kMostListed ? ", ... (stockade ps -a)" : ""));
}

std::vector<std::string> Tasks::chosen_ids(const cli::Invocation& invocation) const {
  if (invocation.operands.empty() && !invocation.has("--label"))
    throw Error("no task is named", "give an id or a --label");
  std::set<std::string> ids;
  for (const std::string& name : invocation.operands) ids.insert(find(name).id());
  if (invocation.has("--label")) {
    for (const store::Result& task : list(false, invocation.values("--label"))) ids.insert(task.id);
  }
  return {ids.begin(), ids.end()};
}

store::BoundedWait Tasks::wait_for(const store::TaskRecord& record, const char* what,
                                   store::BoundedWait::Limits limits) const {
  return {format("task {} {}", record.id(), what),
          [this, id = record.id()] { return store_.claim_holders(id); }, limits};
}

void Tasks::collect_if_abandoned(const store::TaskRecord& record) const {
  if (store_.is_held(record.id()) || !store_.is_claimed(record.id())) return;
  if (store::sweep(context_.home.state) || !store_.is_claimed(record.id())) return;
  throw Error(
      format("the supervisor of task {} died, and what it left cannot be collected", record.id()),
      "mend what the warning above names, and try again");
}

store::Result Tasks::state_of(const store::TaskRecord& record) const {
  store::BoundedWait wait = wait_for(record, "to be sealed");
  for (bool was_swept = false;; wait.pause()) {
    const bool is_claimed = store_.is_claimed(record.id());
    if (!record.is_whole())
      throw Error(format("task {} was refused or removed", record.id()), "see stockade ps -a");
    store::Result task = record.result();
    if (store::has_ended(task.status) != is_claimed) return task;
    if (!is_claimed) {
      if (std::exchange(was_swept, true)) {
        throw Error(
            format("the record of task {} cannot be closed: it is damaged, or the disk is full",
                   record.id()),
            "free some space, or remove the task");
      }
      // A crash of the host lost its claim. Leave one for the sweep.
      if (deputy()) {
        ask_about(record, protocol::to_monitor::kSweep);
      } else {
        store_.claim(record.id());
      }
    }
    collect_if_abandoned(record);
  }
}

void Tasks::await_seals() const {
  for (const std::string& id : list_directory(store_.directory("live").get())) {
    const std::optional<store::TaskRecord> record = store_.open_task(id);
    try {
      if (record && record->is_whole()) state_of(*record);
    } catch (const Error& error) {
      if (record->is_whole()) tell(error.at("warning"));
    }
  }
}

store::Result Tasks::await_end(const store::TaskRecord& record) const {
  for (;;) {
    if (store::Result task = state_of(record); store::has_ended(task.status)) return task;
    store_.await_claim(record.id());
    store::BoundedWait wait = wait_for(record, "to be collected");
    for (; store_.is_claimed(record.id()) && !store_.is_held(record.id()); wait.pause())
      collect_if_abandoned(record);
  }
}

std::unique_ptr<Channel> Tasks::connect(const store::TaskRecord& record) {
  try {
    Fd socket = deputy() ? ask_about(record, protocol::to_monitor::kConnect).take_fd(0)
                         : store::connect_for_control(record.fd());
    return socket ? std::make_unique<Channel>(std::move(socket)) : nullptr;
  } catch (const Error& error) {
    if (error.code() != ECONNREFUSED && error.code() != ENOENT) throw;
    return nullptr;
  }
}

std::optional<store::Removed> Tasks::remove_ended(const store::TaskRecord& record,
                                                  bool gives_up_apply) const {
  if (!deputy()) return store::remove_ended_task(store_, record, gives_up_apply);
  return from_plain<std::optional<store::Removed>>(
      ask_about(record, protocol::to_monitor::kRemoveTask).body["removed"]);
}

std::unique_ptr<Channel> Tasks::reach(const store::TaskRecord& record) const {
  if (std::unique_ptr<Channel> channel = connect(record)) return channel;
  throw Error(format("task {} is not running: it is {}", record.id(),
                     store::status_name(state_of(record).status)),
              "carry it on with stockade resume, or fork it");
}

Fd Tasks::hold_ended(const store::TaskRecord& record, int lock_kind) const {
  Fd held = open_at(record.fd(), ".", O_RDONLY);
  store::lock_or_give_up(held.get(), lock_kind, "another command that uses task " + record.id());
  if (const store::Status status = state_of(record).status; !store::has_ended(status)) {
    throw Error(format("task {} is {}", record.id(), store::status_name(status)),
                "wait for it, cancel it, or use a checkpoint of it");
  }
  return held;
}

StillLayers Tasks::hold_still(const store::TaskRecord& record) const {
  // A live task that cannot be frozen is starting, ending or being checked.
  store::BoundedWait wait = wait_for(record, "to run or end", {.idle = std::chrono::minutes(10)});
  for (store::Status status{}; !store::has_ended(status = state_of(record).status); wait.pause()) {
    if (store::is_running(status)) {
      std::vector<Fd> frozen = deputy() ? ask_about(record, protocol::to_monitor::kFreeze).fds
                                        : store::freeze_task(record.fd());
      if (!frozen.empty()) return {std::move(frozen.at(1)), true, std::move(frozen[0])};
    }
    collect_if_abandoned(record);
  }
  Fd held = hold_ended(record, LOCK_SH);
  return {record.layers(), false, std::move(held)};
}

}  // namespace stockade::engine
