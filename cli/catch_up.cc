#include "cli/catch_up.h"

#include "base/console.h"
#include "base/text.h"
#include "engine/rootless_store.h"
#include "engine/tasks/tasks.h"
#include "engine/workspace/unfinished_apply.h"

namespace stockade::cli {

void catch_up(const Invocation& invocation, const engine::Context& context) {
  try {
    if (!invocation.quiet && invocation.name != "apply" && invocation.name != "undo") {
      for (const engine::Context& one : engine::all_stores(context))
        engine::report_unfinished_applies(one);
    }
    const std::string notices = invocation.quiet ? "" : context.broker->take_notices(context.home);
    for (const std::string_view notice : split(notices, '\n')) tell(notice);
  } catch (const Error& error) {
    tell(error.at("warning"));
  }
  engine::sweep(context);
}

}  // namespace stockade::cli
