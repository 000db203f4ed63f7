#pragma once

#include <vector>

#include "client/context.h"
#include "client/run_plan.h"
#include "common/fd.h"
#include "common/supervisor_link.h"
#include "records/result.h"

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
