#include "cli/handover.h"

#include "base/console.h"
#include "base/error.h"
#include "protocol/command_line.h"

namespace stockade::cli {
namespace {

protocol::CommandLine line_of(const Invocation& i) {
  return {std::string(i.subcommand->name),
          std::string(i.subcommand->usage),
          i.options,
          i.policy,
          i.operands,
          i.command,
          i.json,
          i.quiet};
}

}  // namespace

int hand_over_to_image(const Invocation& invocation, const engine::Context&) {
  protocol::hand_over(line_of(invocation), "stockade-image");
}

int hand_over_to_lab(const Invocation& invocation, const engine::Context&) {
  protocol::hand_over(line_of(invocation), "stockade-lab");
}

int run_handed_over(const std::vector<std::string>& arguments, Action& action) {
  Invocation invocation;
  try {
    const protocol::CommandLine line = protocol::take_over(arguments, "stockade-image");
    const Subcommand subcommand{.name = line.name};
    invocation = {.subcommand = &subcommand,
                  .options = line.options,
                  .operands = line.operands,
                  .json = line.json,
                  .quiet = line.quiet};
    return action(invocation, context_for(invocation));
  } catch (...) {
    return report_failure(current_error(), invocation.json);
  }
}

}  // namespace stockade::cli
