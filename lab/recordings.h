#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/value.h"
#include "engine/context.h"
#include "engine/tasks/tasks.h"

namespace stockade::lab {

// What the tools of a harness answered in its stored tasks, for later runs on the same input.
class Recordings {
 public:
  Recordings(const engine::Context& context, const std::string& harness_name);

  // The results of each call, in order, by its recall_key(). Empty if no task had that input.
  Value for_input(const std::string& input) const;
  bool is_empty() const { return tasks_.empty(); }

 private:
  engine::Tasks stored_;
  std::map<std::string, std::vector<std::string>> tasks_;  // By the input's digest, newest first.
};

}  // namespace stockade::lab
