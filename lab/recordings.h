#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/value.h"
#include "engine/context.h"
#include "engine/tasks/tasks.h"

namespace stockade::lab {

// The results that a harness's tools gave in its stored tasks, to be replayed to later tasks that
// have the same input.
class Recordings {
 public:
  Recordings(const engine::Context& context, const std::string& harness_name);

  // Returns the results of each tool call, in order, under the call's recall_key(). The table is
  // empty if no task had that input.
  Value for_input(const std::string& input) const;
  bool is_empty() const { return tasks_.empty(); }

 private:
  const engine::Context& context_;
  engine::Tasks stored_;
  // Task ids, newest first, by the digest of the input.
  std::map<std::string, std::vector<std::string>> tasks_;
};

}  // namespace stockade::lab
