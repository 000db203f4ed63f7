#pragma once

#include <string>

#include "engine/workspace/review.h"

namespace stockade::engine {

// A file in the state directory's applying/, which says that an apply of a task has begun and has
// been neither finished nor undone. It is only reported: nothing is written on its word.
class ApplyMarker {
 public:
  ApplyMarker(const store::Store& store, std::string task_id);

  bool was_set() const { return !earlier_.empty(); }  // By an earlier apply.
  void set(const Review& review) const;
  void clear() const;

 private:
  Fd directory_;
  std::string task_id_;
  std::string earlier_;  // The name of its file.
};

// Tells of each apply that was cut short. It costs one lookup when there is none.
void report_unfinished_applies(const std::string& state);

}  // namespace stockade::engine
