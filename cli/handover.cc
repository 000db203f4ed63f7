#include "cli/handover.h"

#include <unistd.h>

#include "base/console.h"
#include "base/error.h"
#include "base/os/process.h"
#include "protocol/command_line.h"

namespace stockade::cli {
namespace {

int become(const char* program, const Invocation& invocation) {
  std::vector<std::string> words = invocation.words;
  words.insert(words.begin(), sibling_program(program));
  return check(execv(words[0].c_str(), exec_array(words).data()), "execute {}", words[0]);
}

}  // namespace

int hand_over_to_image(const Invocation& invocation, const engine::Context&) {
  return become("stockade-image", invocation);
}

int hand_over_to_lab(const Invocation& invocation, const engine::Context&) {
  protocol::hand_over({std::string(invocation.subcommand->name), std::string(invocation.subcommand->usage), invocation.options, invocation.policy, invocation.operands, invocation.command, invocation.json, invocation.quiet}, "stockade-lab");
}

int command::image(const Invocation& invocation, const engine::Context& context) {
  return hand_over_to_image(invocation, context);
}

int command::lab(const Invocation& invocation, const engine::Context& context) {
  return hand_over_to_lab(invocation, context);
}

int run_handed_over(const std::vector<std::string>& arguments, Action& action) {
  Invocation invocation;
  try {
    if (!arguments.empty()) invocation = parse_command_line(arguments);
    if (!invocation.subcommand) throw Error("stockade-image is started by stockade");
    const engine::Context context = context_for(invocation);
    invocation.expand_home(context.caller);
    return action(invocation, context);
  } catch (...) {
    return report_failure(current_error(), invocation.json);
  }
}

}  // namespace stockade::cli
