#include "engine/policy/resolve.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include "base/console.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/commands/policy_actions.h"
#include "engine/harnesses/approvals.h"
#include "engine/harnesses/validate.h"
#include "engine/policy/lints.h"
#include "policies/document.h"
#include "policies/loader.h"
#include "policies/network/access.h"
#include "policies/shipped.h"
#include "store/result.h"

namespace stockade::engine {
namespace {

void apply_setting(policies::Policy& policy, const policies::PolicyChoice::Setting& setting) {
  const policies::Key* known = policies::find_key(setting.key);
  if (!known) throw Error(format("a policy has no key {}", setting.key));
  const policies::Key& key = *known;
  const std::string& text = setting.text;
  const std::string origin(key.flag);
  if (!key.flag_means.empty()) return policies::set_key(policy, key, key.flag_means, origin);
  if (key.binding.shape == policies::Key::Shape::kSwitch) {
    if (text != "true" && text != "false") throw Error(origin + " takes no value", "leave it off");
    return policies::set_key(policy, key, text == "true", origin);
  }
  if (key.binding.shape != policies::Key::Shape::kTable)
    return policies::set_key(policy, key, text, origin);

  const size_t equals = text.find('=');
  if (equals != std::string::npos) {
    return policies::set_key(policy, key, Object{{text.substr(0, equals), text.substr(equals + 1)}},
                             origin);
  }
  if (key.name != "process.env")
    throw Error(format("{}: \"{}\" has no =", origin, text), format("write {}", key.placeholder));
  policy.process.env.erase(text);  // The flag wins over a value in a file.
  policies::set_key(policy, *policies::find_key("process.pass_env"), text, origin);
}

// A shipped policy's name is that, even beside a folder of the same name.
bool names_harness(const cli::Invocation& invocation, const Caller& caller) {
  const std::vector<std::string>& paths = invocation.operands;
  return paths.size() == 1 && is_harness(paths[0], caller) &&
         std::ranges::count(policies::shipped_policies(), paths[0],
                            &policies::ShippedPolicy::name) == 0;
}

// Empty, and said so, if the policy is invalid.
std::optional<policies::Policy> resolve_or_report(const cli::Invocation& invocation,
                                                  const Caller& caller) {
  policies::PolicyChoice choice = old_choice(invocation.policy);
  choice.files.insert(choice.files.begin(), invocation.operands.begin(), invocation.operands.end());
  if (choice.files.empty())
    throw Error("no policy is named", format("stockade {} PATH", invocation.subcommand->name));
  try {
    return resolve_policy(choice, caller);
  } catch (const Error& error) {
    report_invalid(error, invocation.json);
    return std::nullopt;
  }
}

}  // namespace

policies::Policy resolve_policy(const policies::PolicyChoice& choice, const Caller& caller,
                                const std::optional<policies::Policy>& base) {
  const AsCaller as_caller(caller);
  policies::Policy policy = base.value_or(policies::Policy());
  policies::PolicyLoader loader(policy, caller.home);
  if (choice.files.empty() && !base) loader.load("default");
  for (const std::string& file : choice.files) loader.load(file);
  for (const auto& setting : choice.settings) apply_setting(policy, setting);
  policies::check_consistency(policy);
  return policy;
}

std::vector<Error> missing_paths(const policies::Policy& policy, const Caller& caller) {
  const AsCaller as_caller(caller);
  std::vector<Error> errors;
  const auto look_for = [&](const policies::PathGrant& grant) {
    const std::string path = caller.expand(grant.path);
    struct stat status{};
    if (grant.origin.empty() || stat(path.c_str(), &status) == 0) return;
    const Error error = Error::from_errno(errno, "find " + path);
    errors.push_back(error.at(grant.origin).with_cure("correct the path, or make it first"));
  };
  const policies::FilePolicy& files = policy.files;
  if (files.mode != policies::WorkspaceMode::kNone) look_for(files.workspace);
  for (const auto* grants : {&files.read, &files.write, &files.copy}) {
    for (const policies::PathGrant& grant : *grants) look_for(grant);
  }
  return errors;
}

void report_invalid(const Error& error, bool as_json) {
  tell(error);
  if (as_json)
    print(to_indented_json(
        Object{{"valid", false}, {"reason", error.what()}, {"cure", error.cure()}}));
}

Value warn_of_lints(const policies::Policy& policy, const Caller& caller, bool quiet) {
  // The policy may be meant for another directory or host.
  Value warnings = Value::Array{};
  std::vector<Error> slips = missing_paths(policy, caller);
  // What a credential or a provider grants is known only on that host.
  if (policy.credentials.empty() && policy.providers.empty() &&
      policy.providers_if_present.empty()) {
    for (const std::string& doubt : policies::Access(policy, policies::Wiring()).doubts(policy))
      slips.emplace_back(doubt);
  }
  std::ranges::move(slips_in_patterns(policy, caller), std::back_inserter(slips));
  if (!quiet) warn_of(slips);
  for (const Error& slip : slips) warnings.push(slip.what());
  return warnings;
}

int command::validate(const cli::Invocation& invocation, const Context& context) {
  if (names_harness(invocation, context.caller)) return examine_harness(invocation, context, false);
  const std::optional<policies::Policy> policy = resolve_or_report(invocation, context.caller);
  if (!policy) return store::kExitNo;
  Value warnings = warn_of_lints(*policy, context.caller, invocation.quiet);
  if (invocation.json) {
    print(to_indented_json(Object{{"valid", true},
                                  {"digest", policies::policy_digest(*policy)},
                                  {"warnings", std::move(warnings)},
                                  {"policy", policies::complete_document(*policy)}}));
  } else if (!invocation.quiet) {
    print(format("{}: valid\n", printable(join(invocation.operands.empty() ? invocation.policy.files
                                                                           : invocation.operands,
                                               ", "))));
  }
  return 0;
}

int command::digest(const cli::Invocation& invocation, const Context& context) {
  if (names_harness(invocation, context.caller)) return examine_harness(invocation, context, true);
  const std::optional<policies::Policy> policy = resolve_or_report(invocation, context.caller);
  if (!policy) return store::kExitNo;
  const std::string digest = policies::policy_digest(*policy);
  print(invocation.json ? to_indented_json(Object{{"digest", digest}}) : digest + "\n");
  return 0;
}

}  // namespace stockade::engine
