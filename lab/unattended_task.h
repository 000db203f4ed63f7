#pragma once

#include <vector>

#include "base/os/fd.h"
#include "engine/context.h"
#include "engine/run/run_plan.h"
#include "protocol/supervisor_link.h"
#include "store/result.h"

namespace stockade::lab {

// A task that nobody watches. Its output is only logged, and dropping this cancels it.
class UnattendedTask {
 public:
  UnattendedTask(const engine::Context& context, const engine::RunPlan& plan);

  // Returns when at least one of them has had something to do.
  static void advance(const std::vector<UnattendedTask*>& tasks);

  // Once its supervisor has gone, and so its record is sealed.
  bool has_ended() const { return link_.channel.at_end(); }
  const store::Result& result() const { return result_; }

 private:
  void receive_message();

  protocol::SupervisorLink link_;
  std::vector<Fd> outputs_;
  store::Result result_;
};

store::Result run_to_end(const engine::Context& context, const engine::RunPlan& plan);

}  // namespace stockade::lab
