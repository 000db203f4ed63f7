#include "engine/policy/resolve.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include "base/console.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/commands.h"
#include "engine/harnesses/approvals.h"
#include "engine/harnesses/validate.h"
#include "engine/policy/lints.h"
#include "policies/document.h"
#include "policies/loader.h"
#include "policies/network/access.h"
#include "policies/shipped.h"
#include "store/result.h"

namespace stockade {
namespace {

void apply_flag(Policy& policy, const PolicyChoice::Flag& flag) {
  const Key& key = *flag.key;
  const std::string& text = flag.text;
  const std::string origin(key.flag);
  if (!key.flag_means.empty()) return set_key(policy, key, key.flag_means, origin);
  if (key.binding.shape == Key::Shape::kSwitch) {
    if (text != "true" && text != "false") throw Error(origin + " takes no value", "leave it off");
    return set_key(policy, key, text == "true", origin);
  }
  if (key.binding.shape != Key::Shape::kTable) return set_key(policy, key, text, origin);

  const size_t equals = text.find('=');
  if (equals != std::string::npos) {
    return set_key(policy, key, Object{{text.substr(0, equals), text.substr(equals + 1)}}, origin);
  }
  if (key.name != "process.env")
    throw Error(format("{}: \"{}\" has no =", origin, text), format("write {}", key.placeholder));
  policy.process.env.erase(text);  // The flag wins over a value in a file.
  set_key(policy, *find_key("process.pass_env"), text, origin);
}

// A shipped policy's name is that, even beside a folder of the same name.
bool names_harness(const Invocation& invocation, const Caller& caller) {
  const std::vector<std::string>& paths = invocation.operands;
  return paths.size() == 1 && is_harness(paths[0], caller) &&
         std::ranges::count(shipped_policies(), paths[0], &ShippedPolicy::name) == 0;
}

// Empty, and said so, if the policy is invalid.
std::optional<Policy> resolve_or_report(const Invocation& invocation, const Caller& caller) {
  PolicyChoice choice = invocation.policy;
  choice.files.insert(choice.files.begin(), invocation.operands.begin(), invocation.operands.end());
  if (choice.files.empty())
    throw Error("no policy is named", format("stockade {} PATH", invocation.verb->name));
  try {
    return resolve_policy(choice, caller);
  } catch (const Error& error) {
    report_invalid(error, invocation.json);
    return std::nullopt;
  }
}

}  // namespace

Policy resolve_policy(const PolicyChoice& choice, const Caller& caller,
                      const std::optional<Policy>& base) {
  const AsCaller as_caller(caller);
  Policy policy = base.value_or(Policy());
  PolicyLoader loader(policy, caller.home);
  if (choice.files.empty() && !base) loader.load("default");
  for (const std::string& file : choice.files) loader.load(file);
  for (const PolicyChoice::Flag& flag : choice.flags) apply_flag(policy, flag);
  check_consistency(policy);
  return policy;
}

std::vector<Error> missing_paths(const Policy& policy, const Caller& caller) {
  const AsCaller as_caller(caller);
  std::vector<Error> errors;
  const auto look_for = [&](const PathGrant& grant) {
    const std::string path = caller.expand(grant.path);
    struct stat status{};
    if (grant.origin.empty() || stat(path.c_str(), &status) == 0) return;
    const Error error = Error::from_errno(errno, "find " + path);
    errors.push_back(error.at(grant.origin).with_cure("correct the path, or make it first"));
  };
  const FilePolicy& files = policy.files;
  if (files.mode != WorkspaceMode::kNone) look_for(files.workspace);
  for (const auto* grants : {&files.read, &files.write, &files.copy}) {
    for (const PathGrant& grant : *grants) look_for(grant);
  }
  return errors;
}

void report_invalid(const Error& error, bool as_json) {
  tell(error);
  if (as_json)
    print(to_indented_json(
        Object{{"valid", false}, {"reason", error.what()}, {"cure", error.cure()}}));
}

Value warn_of_slips(const Policy& policy, const Caller& caller, bool quiet) {
  // The policy may be meant for another directory or host.
  Value warnings = Value::Array{};
  std::vector<Error> slips = missing_paths(policy, caller);
  // What a credential or a provider grants is known only on that host.
  if (policy.credentials.empty() && policy.providers.empty() &&
      policy.providers_if_present.empty()) {
    for (const std::string& doubt : Access(policy, Wiring()).doubts(policy))
      slips.emplace_back(doubt);
  }
  std::ranges::move(slips_in_patterns(policy, caller), std::back_inserter(slips));
  if (!quiet) warn_of(slips);
  for (const Error& slip : slips) warnings.push(slip.what());
  return warnings;
}

int command::validate(const Invocation& invocation, const Context& context) {
  if (names_harness(invocation, context.caller)) return examine_harness(invocation, context, false);
  const std::optional<Policy> policy = resolve_or_report(invocation, context.caller);
  if (!policy) return kExitNo;
  Value warnings = warn_of_slips(*policy, context.caller, invocation.quiet);
  if (invocation.json) {
    print(to_indented_json(Object{{"valid", true},
                                  {"digest", policy_digest(*policy)},
                                  {"warnings", std::move(warnings)},
                                  {"policy", complete_document(*policy)}}));
  } else if (!invocation.quiet) {
    print(format("{}: valid\n", printable(join(invocation.operands.empty() ? invocation.policy.files
                                                                           : invocation.operands,
                                               ", "))));
  }
  return 0;
}

int command::digest(const Invocation& invocation, const Context& context) {
  if (names_harness(invocation, context.caller)) return examine_harness(invocation, context, true);
  const std::optional<Policy> policy = resolve_or_report(invocation, context.caller);
  if (!policy) return kExitNo;
  const std::string digest = policy_digest(*policy);
  print(invocation.json ? to_indented_json(Object{{"digest", digest}}) : digest + "\n");
  return 0;
}

}  // namespace stockade
