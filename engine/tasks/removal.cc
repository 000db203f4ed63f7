// cancel, rm, gc and volumes.

#include <unistd.h>

#include <algorithm>

#include "base/console.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/commands/task_actions.h"
#include "engine/images/image_store.h"
#include "engine/run/project.h"
#include "engine/tasks/tasks.h"
#include "policies/config.h"
#include "policies/document.h"
#include "store/retention.h"
#include "store/unapplied.h"

namespace stockade::engine {
namespace {

// Unlike a limit, these may be zero.
std::optional<policies::Duration> duration_option(const std::string& flag,
                                                  const std::string& text) {
  try {
    const size_t unit = std::min(text.size(), text.find_first_not_of("0."));
    if (!text.starts_with('0') || text.find_first_of("123456789") != std::string::npos)
      return policies::parse_duration(text);
    policies::parse_duration("1" + text.substr(unit));  // Only for a unit that is wrong.
    return policies::Duration(0);
  } catch (const Error& error) {
    throw error.at(flag);
  }
}

void send_cancel(const Tasks& tasks, const store::TaskRecord& record, policies::Duration grace) {
  // One that is only just starting has no socket yet.
  for (store::BoundedWait wait = tasks.wait_for(record, "to start");
       !store::has_ended(tasks.state_of(record).status); wait.pause()) {
    const std::unique_ptr<Channel> channel = Tasks::connect(record);
    if (channel && channel->send(protocol::request::kCancel, {{"grace_ms", grace.count()}})) return;
    tasks.collect_if_abandoned(record);
  }
}

store::Result await_cancelled(const Tasks& tasks, const store::TaskRecord& record,
                              policies::Duration grace) {
  store::BoundedWait::Limits limits;
  const policies::Duration extra =
      std::min<policies::Duration>(grace, std::chrono::years(1));  // No overflow.
  limits.idle += extra;
  limits.total += extra;
  store::BoundedWait wait = tasks.wait_for(record, "to end", limits);
  while (tasks.store().is_held(record.id())) wait.pause();
  return tasks.await_end(record);
}

struct Cancelled {
  std::vector<store::Result> ended;
  std::set<std::string> failed;  // Each has been told of.
};

// All are told before any is waited for, so that they share one grace period. One whose supervisor
// is stuck must not keep the others running.
Cancelled cancel_all(const Tasks& tasks, const std::vector<std::string>& ids,
                     policies::Duration grace) {
  Cancelled cancelled;
  const auto for_each_task = [&](const std::function<void(const store::TaskRecord&)>& act) {
    for (const std::string& id : ids) {
      const std::optional<store::TaskRecord> record = tasks.store().open_task(id);
      try {
        if (record && !cancelled.failed.contains(id)) act(*record);
      } catch (const Error& error) {
        tell(error.at("task " + id));
        cancelled.failed.insert(id);
      }
    }
  };
  for_each_task([&](const store::TaskRecord& record) { send_cancel(tasks, record, grace); });
  for_each_task([&](const store::TaskRecord& record) {
    cancelled.ended.push_back(await_cancelled(tasks, record, grace));
  });
  return cancelled;
}

// Says why, if it does not remove the task.
std::optional<store::Removed> remove_one(const Tasks& tasks, const std::string& id,
                                         bool is_forced) try {
  const std::optional<store::TaskRecord> record = tasks.store().open_task(id);
  if (!record) throw Error(format("task {} has just been removed", id));
  if (tasks.store().is_claimed(id)) tasks.state_of(*record);
  // Retention holds a task for a moment to look at it.
  for (int tries = 0; tries < 100 && !tasks.store().is_claimed(id); ++tries, usleep(10'000)) {
    if (std::optional<store::Removed> removed = tasks.remove_ended(*record, is_forced))
      return removed;
  }
  if (tasks.store().is_claimed(id))
    throw Error(format("task {} is live", id), "cancel it first, or use --force");
  if (!is_forced && store::has_unfinished_apply(tasks.store(), id)) {
    throw Error(format("an apply of task {} is unfinished, and needs its files", id),
                format("finish it with stockade apply {}, or give it up with --force", id));
  }
  throw Error(format("task {} is in use", id),
              "try again when the command that reads it has ended");
} catch (const Error& error) {
  tell(error);
  return std::nullopt;
}

Value shares_as_json(const std::vector<store::RetentionReport::Share>& shares) {
  Value entries = Value::Array{};
  for (const auto& [id, bytes] : shares) entries.push(Object{{"id", id}, {"bytes", bytes}});
  return entries;
}

// A loss of changes is said even with --quiet. `more` is for the JSON.
void list_removed(const cli::Invocation& invocation, const std::vector<store::Removed>& removed,
                  Object more = {}) {
  if (const std::string notice = store::loss_notice(removed); !notice.empty()) tell(notice);
  Value entries = Value::Array{};
  for (const store::Removed& task : removed) {
    entries.push(Object{
        {"id", task.id}, {"bytes", task.bytes}, {"unapplied_changes", task.had_unapplied_changes}});
    if (!invocation.json && !invocation.quiet) print(task.id + "\n");
  }
  more.insert(more.begin(), {"removed", std::move(entries)});
  if (invocation.json) print(to_indented_json(std::move(more)));
}

void remove_volume(const Tasks& tasks, const std::string& name) {
  policies::check_name(name);
  const Fd volumes = tasks.store().directory("volumes");
  if (!status_at(volumes.get(), name))
    throw Error(format("there is no volume \"{}\"", name), "see stockade volumes");
  for (const store::Result& task : tasks.list(true)) {
    policies::Policy policy;
    const store::Definition definition = tasks.find(task.id).definition();
    policies::merge_document(policy, definition.policy, task.id);
    for (const policies::PathGrant& volume : volumes_in_project(policy.files, definition.caller)) {
      if (volume.path == name)
        throw Error(format("task {} is using the volume {}", task.id, name), "cancel it first");
    }
  }
  remove_tree(volumes.get(), name);
}

}  // namespace

int command::cancel(const cli::Invocation& invocation, const Context& context) {
  const Tasks tasks(context);
  const std::optional<policies::Duration> grace =
      duration_option("--grace", invocation.value("--grace").value_or("5s"));
  if (!grace) throw Error("--grace: it cannot be without end", "give a duration, or 0 for none");
  Value entries = Value::Array{};
  const Cancelled cancelled = cancel_all(tasks, tasks.chosen_ids(invocation), *grace);
  for (const store::Result& task : cancelled.ended) {
    entries.push(task.to_value());
    if (!invocation.json && !invocation.quiet)
      print(format("{} {}\n", task.id, store::status_name(task.status)));
  }
  if (invocation.json) print(to_indented_json(Object{{"tasks", std::move(entries)}}));
  return cancelled.failed.empty() ? 0 : store::kExitRefused;
}

int command::rm(const cli::Invocation& invocation, const Context& context) {
  const Tasks tasks(context);
  const std::vector<std::string> ids = tasks.chosen_ids(invocation);
  std::vector<std::string> live = ids;  // The record of an ended one may be past reading.
  std::erase_if(live, [&](const std::string& id) { return !tasks.store().is_claimed(id); });
  const bool is_forced = invocation.has("--force");
  const Cancelled cancelled = is_forced ? cancel_all(tasks, live, {}) : Cancelled();
  std::vector<store::Removed> removed;
  for (const std::string& id : ids) {
    if (cancelled.failed.contains(id) && tasks.store().is_claimed(id)) continue;
    if (const std::optional<store::Removed> task = remove_one(tasks, id, is_forced))
      removed.push_back(*task);
  }
  list_removed(invocation, removed);
  return removed.size() == ids.size() ? 0 : store::kExitNo;
}

int command::gc(const cli::Invocation& invocation, const Context& context) {
  RetentionLimits retention = policies::Config::load(context.home.config).retention;
  if (const auto text = invocation.value("--age")) {
    const std::optional<policies::Duration> age = duration_option("--age", *text);
    retention.age_ms = age ? std::optional(age->count()) : std::nullopt;
  }
  if (const auto text = invocation.value("--size")) retention.bytes = policies::parse_size(*text);
  const Tasks tasks(context);
  tasks.await_seals();
  ImageStore(context).drop_abandoned_draft();
  unlock_task_files();
  const store::RetentionReport report =
      store::enforce(tasks.store(), retention, invocation.has("--force"));
  for (const Error& failure : report.failures) tell(failure);
  if (!invocation.quiet && !invocation.json) {
    for (const auto& [id, bytes] : report.freed)
      tell(format("emptied /tmp and /var/tmp of task {} ({} KiB)", id, bytes >> 10));
    if (!report.kept.empty()) tell(store::kept_notice(report.kept));
  }
  list_removed(invocation, report.removed,
               {{"freed", shares_as_json(report.freed)}, {"kept", shares_as_json(report.kept)}});
  return report.failures.empty() ? 0 : store::kExitNo;
}

int command::volumes(const cli::Invocation& invocation, const Context& context) {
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

}  // namespace stockade::engine
