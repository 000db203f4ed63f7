// stockade token. Only a token's SHA-256 is stored.

#include "base/console.h"
#include "base/digest.h"
#include "base/json.h"
#include "base/os/tree.h"
#include "cli/commands/serve_actions.h"
#include "policies/config.h"
#include "store/result.h"
#include "store/store.h"

namespace stockade::cli {

int command::token(const Invocation& invocation, const engine::Context& context) {
  const std::string& name = invocation.operands.back();
  const Fd tokens = store::Store(context.home.state).directory("tokens");
  if (invocation.operands.size() == 2) {
    if (invocation.operands[0] != "withdraw")
      throw Error(format("\"{}\" is not expected here", name), "stockade token withdraw CALLER");
    size_t count = 0;
    for (const std::string& hash : list_directory(tokens.get())) {
      if (read_file(tokens.get(), hash) != name) continue;
      remove_tree(tokens.get(), hash);
      ++count;
    }
    sync_directory(tokens.get());
    if (count == 0) tell(format("{} has no token", name));
    if (invocation.json) print(to_indented_json(Object{{"withdrawn", count}}));
    return count > 0 ? 0 : store::kExitNo;
  }
  const policies::Config config = policies::Config::load(context.home.config);
  if (name != policies::kOperatorName && !config.callers.contains(name))
    throw Error(format("there is no caller {}", name),
                format("define [callers.{}] in {}, or name {}", name, config.path,
                       policies::kOperatorName));
  const std::string made = "stockade-" + hex(random_bytes(32));
  replace_file_durably(tokens.get(), sha256_hex(made), name);
  const Value told = Object{{"caller", name}, {"token", made}};
  print(invocation.json ? to_indented_json(told) : made + "\n");
  return 0;
}

}  // namespace stockade::cli
