// init and send, and what validate and digest do for a harness.

#include "engine/harnesses/validate.h"

#include "base/console.h"
#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "engine/harnesses/approvals.h"
#include "engine/policy/lints.h"
#include "engine/policy/resolve.h"
#include "engine/run/harness_plan.h"
#include "policies/document.h"
#include "policies/syntax.h"

namespace stockade::engine {
namespace {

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

}  // namespace

int examine_harness(const cli::Invocation& invocation, const Context& context, bool only_digest) {
  const std::string& path = invocation.operands[0];
  Value report;
  try {
    const policies::Harness harness = read_harness(path, context.caller);
    report = Object{{"digest", harness.digest}};
    if (only_digest) {
      print(invocation.json ? to_indented_json(report) : harness.digest + "\n");
      return 0;
    }
    const policies::Config config = policies::Config::load(context.home.config);
    policies::Policy policy = resolve_policy(invocation.policy, context.caller, harness.policy);
    rehearse(harness, policy, config, false);
    const std::vector<std::string> asks =
        harness.asks(config, policies::Harness::Judged::kByItself);
    Value warnings = warn_of_lints(policy, context.caller, invocation.quiet);
    std::vector<Error> slips = slips_in_folder(harness.folder);
    for (const std::string& word : absent_scripts(harness.agent))
      slips.emplace_back(format("the folder has no {}, so the workspace must", word));
    if (!invocation.quiet) warn_of(slips);
    for (const Error& slip : slips) warnings.push(slip.what());
    report = Object{{"valid", true},
                    {"digest", harness.digest},
                    {"asks", Value::list(asks)},
                    {"runnable", asks.empty() || is_approved(context, harness)},
                    {"warnings", warnings},
                    {"agent", harness.agent},
                    {"policy", policies::complete_document(policy)},
                    {"acceptance", harness.acceptance}};
  } catch (const Error& error) {
    report_invalid(error, invocation.json);
    return store::kExitNo;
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

}  // namespace stockade::engine
