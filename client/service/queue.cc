#include "client/service/queue.h"

namespace stockade::service {
namespace {

// Without a setting, no caller takes all of the queue.
constexpr uint64_t kUsualShare = 1000;

// Nor all of the running tasks, which it could keep idle.
uint64_t may_run(const Allowance& caller, const ServiceSettings& settings) {
  return caller.concurrency.value_or(caller.is_operator()
                                         ? settings.concurrency
                                         : std::max<uint64_t>(1, settings.concurrency / 2));
}

}  // namespace

bool Queue::is_full_for(const Allowance& caller, const ServiceSettings& settings) {
  const auto overflows = [](uint64_t count, uint64_t most_running, uint64_t most_waiting) {
    return count >= most_running && count - most_running >= most_waiting;
  };
  const auto count_of = [](const Line& line) {
    return line.waiting.size() + line.running + line.arriving;
  };
  uint64_t total = 0;
  for (const auto& [name, line] : lines_) total += count_of(line);
  return overflows(total, settings.concurrency, settings.queue) ||
         overflows(count_of(lines_[caller.name]), may_run(caller, settings),
                   caller.queue.value_or(caller.is_operator() ? UINT64_MAX : kUsualShare));
}

std::optional<Queue::Entry> Queue::next(const Config& config) {
  uint64_t running = 0;
  for (const auto& [name, line] : lines_) running += line.running;
  auto turn = lines_.upper_bound(last_);
  for (size_t tried = 0; tried < lines_.size() && running < config.service.concurrency;
       ++tried, ++turn) {
    if (turn == lines_.end()) turn = lines_.begin();
    auto& [name, line] = *turn;
    const auto caller = config.callers.find(name);
    if (line.waiting.empty() ||
        (caller != config.callers.end() && line.running >= may_run(caller->second, config.service)))
      continue;
    Entry entry{last_ = name, line.waiting.front()};
    line.waiting.pop_front();
    ++line.running;
    return entry;
  }
  return std::nullopt;
}

}  // namespace stockade::service
