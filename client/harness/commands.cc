// init and send, and what validate and digest do for a harness.

#include "client/harness/commands.h"

#include "client/commands.h"
#include "client/console.h"
#include "client/definitions.h"
#include "client/harness/approvals.h"
#include "client/harness/planning.h"
#include "common/json.h"
#include "common/path.h"
#include "common/text.h"
#include "policies/document.h"
#include "policies/syntax.h"

namespace stockade {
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

// A word that names a file of the folder has been given that file's whole path.
std::vector<std::string> absent_scripts(const Value& agent) {
  std::vector<std::string> words = agent["command"].texts();
  for (const char* kind : {"typed_tools", "mcp"}) {
    for (const Value::Member& table : agent[kind].members())
      std::ranges::copy(table.value["command"].texts(), std::back_inserter(words));
  }
  std::erase_if(words, [](const std::string& word) {
    return word.starts_with('/') || word.find(' ') != std::string::npos ||
           !(word.starts_with("./") || word.ends_with(".py") || word.ends_with(".sh") ||
             word.ends_with(".js"));
  });
  return words;
}

std::string name_for(const std::string& path) {
  try {
    check_name(base_name(path));
    return base_name(path);
  } catch (const Error&) {
    return "harness";
  }
}

}  // namespace

int examine_harness(const Invocation& invocation, const Context& context, bool only_digest) {
  const std::string& path = invocation.operands[0];
  Value report;
  try {
    const Harness harness = read_harness(path, context.caller);
    report = Object{{"digest", harness.digest}};
    if (only_digest) {
      print(invocation.json ? to_indented_json(report) : harness.digest + "\n");
      return 0;
    }
    const Config config = Config::load(context.home.config);
    Policy policy = resolve_policy(invocation.policy, context.caller, harness.policy);
    rehearse(harness, policy, config, false);
    const std::vector<std::string> asks = harness.asks(config, Harness::Judged::kByItself);
    Value warnings = warn_of_slips(policy, context.caller, invocation.quiet);
    for (const std::string& word : absent_scripts(harness.agent)) {
      warnings.push(format("the folder has no {}, so the workspace must", word));
      if (!invocation.quiet) tell("warning: " + warnings.items().back().text());
    }
    report = Object{{"valid", true},
                    {"digest", harness.digest},
                    {"asks", Value::list(asks)},
                    {"runnable", asks.empty() || is_approved(context, harness.digest)},
                    {"warnings", warnings},
                    {"agent", harness.agent},
                    {"policy", complete_document(policy)},
                    {"acceptance", harness.acceptance}};
  } catch (const Error& error) {
    report_invalid(error, invocation.json);
    return kExitNo;
  }
  if (invocation.json) print(to_indented_json(report));
  if (invocation.json || invocation.quiet) return 0;
  print(format("{}: valid{}\n", printable(path),
               report["runnable"].flag() ? "" : ", and needs approval for"));
  for (const std::string& line :
       report["runnable"].flag() ? std::vector<std::string>() : report["asks"].texts())
    print(format("  {}\n", printable(line)));
  return 0;
}

int command::init(const Invocation& invocation, const Context& context) {
  const std::string path =
      context.caller.expand(invocation.operands.empty() ? "harness" : invocation.operands[0]);
  const Config config = Config::load(context.home.config);
  const std::string provider =
      invocation.value("--provider")
          .value_or(config.providers.empty() ? "openai" : config.providers.begin()->first);
  const auto known = config.providers.find(provider);
  const bool has_models = known != config.providers.end() && !known->second.models.empty();
  const std::string model =
      invocation.value("--model").value_or(has_models ? known->second.models.begin()->first
                                           : provider == "anthropic" ? "claude-sonnet-5-5"
                                                                     : "gpt-5.4-mini");
  const std::string agent =
      format(kAgentText, to_toml(name_for(path)), to_toml(provider), to_toml(model));
  const std::map<std::string, std::string> files = {
      {"agent.toml", agent}, {"policy.toml", kPolicyText}, {"acceptance.toml", kAcceptanceText}};
  const AsCaller as_caller(context.caller);
  for (const auto& [name, text] : files) {
    if (status_at(AT_FDCWD, join_path(path, name)))
      throw Error(format("{} has a {} already", path, name), "name a new folder");
  }
  make_directories(path, 0777);
  for (const auto& [name, text] : files) create_file(AT_FDCWD, join_path(path, name), text, 0666);
  if (invocation.json) print(to_indented_json(Object{{"path", path}}));
  if (!invocation.quiet)
    tell(format("made {0}; edit it, then from a project: stockade run {0} --input TEXT",
                shell_quoted(path)));
  return 0;
}

int command::send(const Invocation& invocation, const Context& context) {
  constexpr size_t kLongest = 32 << 10;
  std::string text(plain_text(invocation.operands[1], "the message"));
  if (trim(text).empty() || text.size() > kLongest)
    throw Error("the message is empty, or longer than 32KiB",
                "put long text in a file, with stockade cp");
  const Tasks tasks(context);
  const TaskRecord record = tasks.find(invocation.operands[0]);
  if (const Definition task = record.definition(); !task.harness.is_null())
    text = redacted(text, task.harness["agent"], task.workspace_source, context.caller);
  const std::unique_ptr<Channel> channel = tasks.reach(record);
  channel->send(request::kSend, {{"text", text}});
  channel->expect(reply::kSettled);
  if (invocation.json) print(to_indented_json(Object{{"id", record.id()}, {"sent", true}}));
  return 0;
}

}  // namespace stockade
