#include "cli/output_option.h"

#include <unistd.h>

#include <string>

#include "base/console.h"
#include "engine/tasks/evidence.h"

namespace stockade::cli {

Fd open_output_option(const Invocation& invocation, const engine::Context& context) {
  const std::string path = invocation.value("--output").value_or("-");
  if (path != "-") return engine::open_output(path, context.caller);
  claim_stdout();
  return duplicate(STDOUT_FILENO);
}

}  // namespace stockade::cli
