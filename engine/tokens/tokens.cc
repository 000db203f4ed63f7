#include "engine/tokens/tokens.h"

#include "base/digest.h"
#include "base/os/tree.h"
#include "policies/config.h"
#include "store/store.h"

namespace stockade::engine {

NewToken create_token(const Context& context, const std::string& caller) {
  const Fd tokens = context.local_store().directory("tokens");
  const policies::Config config = policies::Config::load(context.home.config);
  if (caller != policies::kOperatorName && !config.callers.contains(caller))
    throw Error(ErrorKind::kNotFound, format("there is no caller {}", caller),
                format("define [callers.{}] in {}, or name {}", caller, config.path,
                       policies::kOperatorName));
  const std::string token = "stockade-" + hex(random_bytes(32));
  replace_file_durably(tokens.get(), sha256_hex(token), caller);
  return {caller, token};
}

size_t withdraw_tokens(const Context& context, const std::string& caller) {
  const Fd tokens = context.local_store().directory("tokens");
  size_t count = 0;
  for (const std::string& hash : list_directory(tokens.get())) {
    if (read_file(tokens.get(), hash) != caller) continue;
    remove_tree(tokens.get(), hash);
    ++count;
  }
  sync_directory(tokens.get());
  return count;
}

}  // namespace stockade::engine
