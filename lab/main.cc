// stockade-lab: carries out the commands that build, measure and improve harnesses.

#include <unistd.h>

#include <algorithm>
#include <map>
#include <string_view>

#include "base/console.h"
#include "base/error.h"
#include "engine/context.h"
#include "engine/harnesses/approvals.h"
#include "engine/rootless_store.h"
#include "lab/commands/commands.h"
#include "protocol/command_line.h"

namespace stockade::lab {
namespace {

// Returns the image of the options, or else of the harness that comes first, or "".
std::string image_named_in(const protocol::CommandLine& line, const Caller& caller) try {
  for (const auto& [key, text] : line.policy.settings) {
    if (key == "files.image") return text;
  }
  return line.operands.empty() || !engine::is_harness(line.operands[0], caller)
             ? ""
             : engine::read_harness(line.operands[0], caller).policy.files.image;
} catch (const Error&) {
  return {};  // The command itself will say what is wrong with the harness.
}

}  // namespace
}  // namespace stockade::lab

int main(int argc, char** argv) {
  using namespace stockade;
  using namespace stockade::lab;
  const std::map<std::string_view, Command*> commands = {{"schema", schema_command},
                                                         {"catalog", catalog_command},
                                                         {"set", set_command},
                                                         {"add", add_command},
                                                         {"remove", remove_command},
                                                         {"init", describe_command},
                                                         {"eval", eval_command},
                                                         {"compare", compare_command},
                                                         {"stats", stats_command},
                                                         {"propose", propose_command},
                                                         {"proposals", proposals_command},
                                                         {"research", research_command}};
  protocol::CommandLine line;
  try {
    line = protocol::take_over({argv + std::min(argc, 1), argv + argc}, "stockade-lab");
    engine::Context context = engine::Context::of_this_process();
    context.notify = [&](const engine::Notice& notice) {
      if (notice.show == engine::Notice::Show::kUnlessQuiet && line.quiet) return;
      if (notice.show == engine::Notice::Show::kOnTerminal && isatty(STDERR_FILENO) != 1) return;
      tell(notice.text, notice.cure);
    };
    context.use_launcher();
    if (engine::rootless_context(context))
      context = engine::store_of_image(context, image_named_in(line, context.caller));
    return commands.at(line.name)(line, context);
  } catch (...) {
    return report_failure(current_error(), line.json);
  }
}
