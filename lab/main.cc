// stockade-lab: what the commands that build, measure and improve harnesses become.

#include <algorithm>
#include <map>

#include "base/console.h"
#include "lab/commands.h"
#include "store/result.h"

int main(int argc, char** argv) {
  using namespace stockade;
  const std::map<std::string_view, lab::Action*> actions = {
      {"schema", lab::schema},   {"catalog", lab::catalog},     {"set", lab::edit},
      {"add", lab::edit},        {"remove", lab::edit},         {"init", lab::describe},
      {"eval", lab::eval},       {"compare", lab::compare},     {"stats", lab::stats},
      {"propose", lab::propose}, {"proposals", lab::proposals}, {"research", lab::research}};
  try {
    Invocation invocation = parse_command_line({argv + std::min(argc, 1), argv + argc});
    if (!invocation.verb || !actions.contains(invocation.verb->name))
      throw Error("stockade-lab is started by stockade");
    const Context context = Context::of_this_process();
    invocation.expand_home(context.caller);
    return actions.at(invocation.verb->name)(invocation, context);
  } catch (...) {
    tell(current_error());
    return kExitRefused;
  }
}
