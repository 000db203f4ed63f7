#include "launcher/queue.h"

namespace stockade::launcher {

bool Queue::is_full_for(const protocol::CallerRights& caller,
                        const protocol::CallerTable& caller_table) {
  const auto overflows = [](uint64_t count, uint64_t most_running, uint64_t most_waiting) {
    return count >= most_running && count - most_running >= most_waiting;
  };
  const auto count_of = [](const Line& line) {
    return line.waiting.size() + line.running + line.arriving;
  };
  uint64_t total = 0;
  for (const auto& [name, line] : lines_) total += count_of(line);
  return overflows(total, caller_table.most_running, caller_table.most_waiting) ||
         overflows(count_of(lines_[caller.name]), caller.most_running, caller.most_waiting);
}

std::optional<Queue::Entry> Queue::next(const protocol::CallerTable& caller_table) {
  uint64_t running = 0;
  for (const auto& [name, line] : lines_) running += line.running;
  auto turn = lines_.upper_bound(last_);
  for (size_t tried = 0; tried < lines_.size() && running < caller_table.most_running;
       ++tried, ++turn) {
    if (turn == lines_.end()) turn = lines_.begin();
    auto& [name, line] = *turn;
    const auto caller = caller_table.seats.find(name);
    if (line.waiting.empty() ||
        (caller != caller_table.seats.end() && line.running >= caller->second.most_running))
      continue;
    Entry entry{last_ = name, line.waiting.front()};
    line.waiting.pop_front();
    ++line.running;
    return entry;
  }
  return std::nullopt;
}

}  // namespace stockade::launcher
