#pragma once

#include <vector>

#include "base/os/fd.h"
#include "engine/context.h"
#include "engine/run/run_plan.h"
#include "protocol/supervisor_link.h"
#include "store/result.h"

namespace stockade {

// A task that nobody watches. Its output is only logged, and dropping this cancels it.
class Trial {
 public:
  Trial(const Context& context, const RunPlan& plan);

  // Returns when at least one of them has had something to do.
  static void advance(const std::vector<Trial*>& trials);

  // Once its supervisor has gone, and so its record is sealed.
  bool has_ended() const { return link_.channel.at_end(); }
  const Result& result() const { return result_; }

 private:
  void hear();

  SupervisorLink link_;
  std::vector<Fd> outputs_;
  Result result_;
};

Result run_to_end(const Context& context, const RunPlan& plan);

}  // namespace stockade
