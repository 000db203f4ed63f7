// cancel, rm, gc and volumes.

#include <unistd.h>

#include <algorithm>

#include "client/commands.h"
#include "client/images/shelf.h"
#include "client/project.h"
#include "client/tasks/tasks.h"
#include "common/console.h"
#include "common/json.h"
#include "common/text.h"
#include "policies/config.h"
#include "policies/document.h"
#include "records/retention.h"

namespace stockade {
namespace {

// Unlike a limit, these may be zero.
std::optional<Duration> duration_option(const std::string& flag, const std::string& text) {
  try {
    return text == "0" || text == "0s" ? Duration(0) : parse_duration(text);
  } catch (const Error& error) {
    throw error.at(flag);
  }
}

// All are told before any is waited for, so that they share one grace period.
std::vector<Result> cancel_all(const Tasks& tasks, const std::vector<std::string>& ids,
                               Duration grace) {
  for (const std::string& id : ids) {
    const std::optional<TaskRecord> record = tasks.store().open_task(id);
    // One that is only just starting has no socket yet.
    while (record && !has_ended(tasks.state_of(*record).status)) {
      const std::unique_ptr<Channel> channel = Tasks::connect(*record);
      if (channel && channel->send(request::kCancel, {{"grace_ms", grace.count()}})) break;
      usleep(1000);
    }
  }
  std::vector<Result> ended;
  for (const std::string& id : ids) {
    if (const std::optional<TaskRecord> record = tasks.store().open_task(id))
      ended.push_back(tasks.await_end(*record));
  }
  return ended;
}

// A loss of changes is said even with --quiet.
void list_removed(const Invocation& invocation, const std::vector<Removed>& removed) {
  if (const std::string notice = loss_notice(removed); !notice.empty()) tell(notice);
  Value entries = Value::Array{};
  for (const Removed& task : removed) {
    entries.push(Object{
        {"id", task.id}, {"bytes", task.bytes}, {"unapplied_changes", task.had_unapplied_changes}});
    if (!invocation.json && !invocation.quiet) print(task.id + "\n");
  }
  if (invocation.json) print(to_indented_json(Object{{"removed", std::move(entries)}}));
}

void remove_volume(const Tasks& tasks, const std::string& name) {
  check_name(name);
  const Fd volumes = tasks.store().directory("volumes");
  if (!status_at(volumes.get(), name))
    throw Error(format("there is no volume \"{}\"", name), "see stockade volumes");
  for (const Result& task : tasks.list(true)) {
    Policy policy;
    const Definition definition = tasks.find(task.id).definition();
    merge_document(policy, definition.policy, task.id);
    for (const PathGrant& volume : volumes_in_project(policy.files, definition.caller)) {
      if (volume.path == name)
        throw Error(format("task {} is using the volume {}", task.id, name), "cancel it first");
    }
  }
  remove_tree(volumes.get(), name);
}

}  // namespace

int command::cancel(const Invocation& invocation, const Context& context) {
  const Tasks tasks(context);
  const Duration grace =
      duration_option("--grace", invocation.value("--grace").value_or("5s")).value_or(Duration(0));
  Value entries = Value::Array{};
  for (const Result& task : cancel_all(tasks, tasks.chosen_ids(invocation), grace)) {
    entries.push(task.to_value());
    if (!invocation.json && !invocation.quiet)
      print(format("{} {}\n", task.id, status_name(task.status)));
  }
  if (invocation.json) print(to_indented_json(Object{{"tasks", std::move(entries)}}));
  return 0;
}

int command::rm(const Invocation& invocation, const Context& context) {
  const Tasks tasks(context);
  const std::vector<std::string> ids = tasks.chosen_ids(invocation);
  std::vector<std::string> live = ids;  // The record of an ended one may be past reading.
  std::erase_if(live, [&](const std::string& id) { return !tasks.store().is_claimed(id); });
  if (invocation.has("--force")) cancel_all(tasks, live, {});
  std::vector<Removed> removed;
  for (const std::string& id : ids) {
    const std::optional<TaskRecord> record = tasks.store().open_task(id);
    if (record && tasks.store().is_claimed(id)) tasks.state_of(*record);
    if (const std::optional<Removed> task = record ? tasks.remove_ended(*record) : std::nullopt) {
      removed.push_back(*task);
    } else {
      tell(format("task {} is live, or in use", id), "cancel it first, or use --force");
    }
  }
  list_removed(invocation, removed);
  return removed.size() == ids.size() ? 0 : kExitNo;
}

int command::gc(const Invocation& invocation, const Context& context) {
  Retention retention = Config::load(context.home.config).retention;
  if (const auto text = invocation.value("--age")) {
    const std::optional<Duration> age = duration_option("--age", *text);
    retention.age_ms = age ? std::optional(age->count()) : std::nullopt;
  }
  if (const auto text = invocation.value("--size")) retention.bytes = parse_size(*text);
  const Tasks tasks(context);
  tasks.await_seals();
  Shelf(context).drop_abandoned_draft();
  list_removed(invocation, enforce(tasks.store(), retention));
  return 0;
}

int command::volumes(const Invocation& invocation, const Context& context) {
  const Tasks tasks(context);
  for (const std::string& name : invocation.values("--rm")) remove_volume(tasks, name);
  if (invocation.has("--rm")) return 0;
  unlock_task_files();
  const Fd all = tasks.store().directory("volumes");
  std::vector<std::string> names = list_directory(all.get());
  std::ranges::sort(names);
  Value entries = Value::Array{};
  for (const std::string& name : names) {
    const uint64_t bytes = tree_size(descend(all.get(), name).get());
    entries.push(Object{{"name", name}, {"bytes", bytes}});
    if (!invocation.json) print(format("{:<24}{:>10} KiB\n", printable(name), bytes >> 10));
  }
  if (invocation.json) print(to_indented_json(Object{{"volumes", std::move(entries)}}));
  return 0;
}

}  // namespace stockade
