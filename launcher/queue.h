#pragma once

#include <deque>
#include <map>
#include <optional>
#include "protocol/service_jobs.h"

namespace stockade::launcher {

// Whose task is next. Callers take turns, and each one's tasks start in order.
class Queue {
 public:
  struct Entry {
    std::string caller;
    std::string id;
  };
  struct Line {
    std::deque<std::string> waiting;
    uint64_t running = 0;
    uint64_t arriving = 0;  // Requests that may yet become tasks.
  };

  Line& line_of(const std::string& caller) { return lines_[caller]; }
  const std::map<std::string, Line>& lines() const { return lines_; }

  // Whether one more would have to wait, with no room to.
  bool is_full_for(const protocol::CallerRights& caller, const protocol::CallerTable& caller_table);
  // Counts it as running. Empty if none may start.
  std::optional<Entry> next(const protocol::CallerTable& caller_table);

 private:
  std::map<std::string, Line> lines_;
  std::string last_;  // Who was served last.
};

}  // namespace stockade::launcher
