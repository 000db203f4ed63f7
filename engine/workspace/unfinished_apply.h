#pragma once

#include <string>

#include "base/os/fd.h"
#include "base/os/file_access.h"
#include "engine/context.h"
#include "engine/workspace/review.h"
#include "store/store.h"

namespace stockade::engine {

// A file in the state directory's applying/. It says that an apply of one task has begun, and has
// been neither finished nor undone. A marker only leads to a warning, and never to a write.
class ApplyMarker {
 public:
  ApplyMarker(const store::Store& store, std::string task_id);

  // Whether an earlier apply had left the marker when this object was made.
  bool was_set() const { return !earlier_.empty(); }
  void set(const Review& review, bool with_markers, const std::string& branch) const;
  void clear() const;

 private:
  const FileAccess& access_;
  Fd directory_;
  std::string task_id_;
  std::string earlier_;  // The file name of the earlier apply's marker.
};

// Gives a notice for each apply that was cut short. If there is none, this costs one lookup.
void report_unfinished_applies(const Context& context);

}  // namespace stockade::engine
