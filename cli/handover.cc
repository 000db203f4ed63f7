#include "cli/handover.h"

#include "base/console.h"
#include "base/error.h"
#include "protocol/command_line.h"

namespace stockade::cli {

int hand_over_to_image(const Invocation& invocation, const engine::Context&) {
  protocol::hand_over(invocation, "stockade-image");
}

int hand_over_to_lab(const Invocation& invocation, const engine::Context&) {
  protocol::hand_over(invocation, "stockade-lab");
}

int run_handed_over(const std::vector<std::string>& arguments, Action& action) {
  Invocation invocation;
  try {
    invocation = {protocol::take_over(arguments, "stockade-image")};
    return action(invocation, context_for(invocation));
  } catch (...) {
    return report_failure(current_error(), invocation.json);
  }
}

}  // namespace stockade::cli
