#include "launcher/service/queue.h"

namespace stockade::launcher {

bool Queue::is_full_for(const protocol::CallerRights& caller, const protocol::CallerTable& limits) {
  // Subtracts, since the sum of two limits could wrap around.
  const auto overflows = [](uint64_t count, uint64_t most_running, uint64_t most_waiting) {
    return count >= most_running && count - most_running >= most_waiting;
  };
  const auto count_of = [](const CallerTasks& tasks) {
    return tasks.waiting.size() + tasks.running + tasks.arriving;
  };
  uint64_t total = 0;
  for (const auto& [name, tasks] : by_caller_) total += count_of(tasks);
  return overflows(total, limits.most_running, limits.most_waiting) ||
         overflows(count_of(by_caller_[caller.name]), caller.most_running, caller.most_waiting);
}

std::optional<Queue::Entry> Queue::next(const protocol::CallerTable& limits) {
  uint64_t running = 0;
  for (const auto& [name, tasks] : by_caller_) running += tasks.running;
  if (running >= limits.most_running) return std::nullopt;
  auto turn = by_caller_.upper_bound(last_served_);
  for (size_t tried = 0; tried < by_caller_.size(); ++tried, ++turn) {
    if (turn == by_caller_.end()) turn = by_caller_.begin();
    auto& [name, tasks] = *turn;
    const auto caller = limits.by_name.find(name);
    if (tasks.waiting.empty() ||
        (caller != limits.by_name.end() && tasks.running >= caller->second.most_running))
      continue;
    last_served_ = name;
    Entry entry{name, tasks.waiting.front()};
    tasks.waiting.pop_front();
    ++tasks.running;
    return entry;
  }
  return std::nullopt;
}

void Queue::put_back(const Entry& entry) {
  CallerTasks& tasks = by_caller_[entry.caller];
  --tasks.running;
  tasks.waiting.push_front(entry.id);
}

void Queue::withdraw(const std::string& id) {
  for (auto& [name, tasks] : by_caller_) std::erase(tasks.waiting, id);
}

}  // namespace stockade::launcher
