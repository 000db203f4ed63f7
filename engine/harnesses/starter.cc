#include "engine/harnesses/starter.h"

#include <fcntl.h>

#include "base/error.h"
#include "base/format.h"
#include "base/os/fd.h"
#include "base/os/tree.h"
#include "base/path.h"
#include "engine/run/connections.h"
#include "policies/config.h"
#include "policies/syntax.h"

namespace stockade::engine {
namespace {

constexpr const char* kAgentText = R"(# The work.
name = {}
instructions = "Do what the input asks, and make the tests pass."
provider = {}
model = {}
tools = ["shell", "read_file", "write_file", "edit_file", "search"]
max_turns = 20
)";

constexpr const char* kPolicyText =
    R"(# The envelope. What goes beyond the default policy needs: stockade approve

[limits]
time = "30m"
cost = 1.00

# [network]
# allow = ["api.example.org"]
)";

constexpr const char* kAcceptanceText =
    R"(# The evidence of success. The agent sees neither this file nor checks/.
retries = 2
restore = ["tests/**"]

[[checks]]
command = "make test"
)";

std::string name_for(const std::string& path) {
  try {
    policies::check_name(base_name(path));
    return base_name(path);
  } catch (const Error&) {
    return "harness";
  }
}

void refuse_existing_files(const Starter& starter, const Caller& caller) {
  const AsCaller as_caller(caller);
  for (const auto& [name, file] : starter.folder.files) {
    if (status_at(AT_FDCWD, join_path(starter.path, name)))
      throw Error(format("{} has a {} already", starter.path, name), "name a new folder");
  }
}

}  // namespace

Starter plan_starter(const Context& context, const InitRequest& request) {
  const std::string path = context.caller.expand(request.folder.value_or("harness"));
  const policies::Config config = policies::Config::load(context.home.config, *context.broker);
  const std::string provider = request.provider.value_or(
      config.providers.empty() ? "openai" : config.providers.begin()->first);
  const auto known = config.providers.find(provider);
  if (known == config.providers.end() && !policies::Provider::built_in(provider))
    context.warn(undefined_provider(provider, config).at("warning"));
  const bool has_models = known != config.providers.end() && !known->second.models.empty();
  const std::string model = request.model.value_or(has_models ? known->second.models.begin()->first
                                                   : provider == "anthropic" ? "claude-sonnet-5-5"
                                                                             : "gpt-5.4-mini");
  const std::string agent = format(kAgentText, policies::to_toml(name_for(path)),
                                   policies::to_toml(provider), policies::to_toml(model));

  Starter starter{path,
                  {{{"agent.toml", {agent}},
                    {"policy.toml", {kPolicyText}},
                    {"acceptance.toml", {kAcceptanceText}}}},
                  provider,
                  model};
  refuse_existing_files(starter, context.caller);
  return starter;
}

Starter init_harness(const Context& context, const InitRequest& request) {
  Starter starter = plan_starter(context, request);
  starter.write(context.caller);
  return starter;
}

void Starter::write(const Caller& caller) const {
  refuse_existing_files(*this, caller);
  const AsCaller as_caller(caller);
  make_directories(path, 0777);
  for (const auto& [name, file] : folder.files)
    create_file(AT_FDCWD, join_path(path, name), file.bytes, 0666);
}

}  // namespace stockade::engine
