#include "engine/tasks/cancel.h"

#include <algorithm>
#include <functional>
#include <memory>
#include <optional>
#include <utility>

#include "engine/rootless_store.h"
#include "protocol/control.h"

namespace stockade::engine {
namespace {

void send_cancel(const Tasks& tasks, const store::TaskRecord& record, policies::Duration grace) {
  // A task that is only just starting has no control socket yet.
  for (BoundedWait wait = tasks.wait_for(record, "to start");
       !store::has_ended(tasks.state_of(record).status); wait.pause()) {
    const std::unique_ptr<Channel> channel = tasks.try_connect(record);
    if (channel && protocol::send(*channel, protocol::request::Cancel{grace})) return;
    tasks.collect_if_abandoned(record);
  }
}

store::Result await_cancelled(const Tasks& tasks, const store::TaskRecord& record,
                              policies::Duration grace, const std::function<void()>& while_ending) {
  WaitLimits limits;
  // A longer grace period would overflow the clock's nanoseconds.
  const policies::Duration extra = std::min<policies::Duration>(grace, std::chrono::years(1));
  limits.idle += extra;
  limits.total += extra;
  BoundedWait wait = tasks.wait_for(record, "to end", limits);
  for (; tasks.store().is_held(record.id()); wait.pause()) {
    if (while_ending) while_ending();
  }
  return tasks.await_end(record);
}

}  // namespace

CancelResult cancel_by_id(const Tasks& tasks, const std::vector<std::string>& ids,
                          policies::Duration grace, const std::function<void()>& while_ending) {
  CancelResult result;
  const auto for_each_task = [&](const std::function<void(const store::TaskRecord&)>& act) {
    for (const std::string& id : ids) {
      const std::optional<store::TaskRecord> record = tasks.store().open_task(id);
      try {
        if (record && !result.failures.contains(id)) act(*record);
      } catch (const Error& error) {
        result.failures.emplace(id, error.at("task " + id));
      }
    }
  };
  for_each_task([&](const store::TaskRecord& record) { send_cancel(tasks, record, grace); });
  for_each_task([&](const store::TaskRecord& record) {
    result.ended.push_back(await_cancelled(tasks, record, grace, while_ending));
  });
  return result;
}

CancelResult cancel_tasks(const Context& context, const CancelRequest& request) {
  CancelResult all;
  for (const auto& [store, part] : split_by_store(context, request.tasks)) {
    const Tasks tasks(store);
    CancelResult result = cancel_by_id(tasks, tasks.select(part), request.grace);
    std::ranges::move(result.ended, std::back_inserter(all.ended));
    all.failures.merge(result.failures);
  }
  return all;
}

Value CancelResult::to_value() const {
  Value entries = Value::Array{};
  for (const store::Result& task : ended) entries.push(task.to_value());
  return Object{{"tasks", std::move(entries)}};
}

}  // namespace stockade::engine
