// stockade-lab: what the commands that build, measure and improve harnesses become.

#include <algorithm>
#include <map>

#include "base/console.h"
#include "lab/commands/commands.h"
#include "store/result.h"

int main(int argc, char** argv) {
  using namespace stockade;
  using namespace stockade::lab;
  const std::map<std::string_view, lab::Action*> actions = {
      {"schema", lab::schema},   {"catalog", lab::catalog},     {"set", lab::edit},
      {"add", lab::edit},        {"remove", lab::edit},         {"init", lab::describe},
      {"eval", lab::eval},       {"compare", lab::compare},     {"stats", lab::stats},
      {"propose", lab::propose}, {"proposals", lab::proposals}, {"research", lab::research}};
  try {
    cli::Invocation invocation = cli::parse_command_line({argv + std::min(argc, 1), argv + argc});
    if (!invocation.subcommand || !actions.contains(invocation.subcommand->name))
      throw Error("stockade-lab is started by stockade");
    const engine::Context context = engine::Context::of_this_process();
    invocation.expand_home(context.caller);
    return actions.at(invocation.subcommand->name)(invocation, context);
  } catch (...) {
    tell(current_error());
    return store::kExitRefused;
  }
}
