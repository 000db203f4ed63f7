#include "engine/policy/validate.h"

#include <algorithm>
#include <iterator>

#include "engine/harnesses/approvals.h"
#include "engine/policy/lints.h"
#include "engine/policy/resolve.h"
#include "engine/run/harness_plan.h"
#include "policies/config.h"
#include "policies/document.h"
#include "policies/shipped.h"

namespace stockade::engine {
namespace {

// A shipped policy's name means that policy, even beside a folder of the same name.
bool names_harness(const ValidateRequest& request, const Caller& caller) {
  const std::vector<std::string>& paths = request.paths;
  return paths.size() == 1 && is_harness(paths[0], caller) &&
         std::ranges::count(policies::shipped_policies(), paths[0],
                            &policies::ShippedPolicy::name) == 0;
}

policies::Policy policy_named_by(const ValidateRequest& request, const Caller& caller) {
  policies::PolicyChoice choice = request.policy;
  choice.files.insert(choice.files.begin(), request.paths.begin(), request.paths.end());
  return resolve_policy(choice, caller);
}

ValidateResult validate_harness(const Context& context, const ValidateRequest& request) {
  const policies::Harness harness = read_harness(request.paths[0], context.caller);
  const policies::Config config = policies::Config::load(context.home.config, *context.broker);
  ValidateResult result{.digest = harness.digest,
                        .policy = resolve_policy(request.policy, context.caller, harness.policy)};
  check_harness_can_run(context, config, harness, result.policy, false);
  const std::vector<std::string> asks =
      harness.asks(config, policies::Harness::CallerChecks::kNone);
  result.warnings = lint_policy(result.policy, context.caller);
  std::ranges::move(lint_harness_folder(harness.folder), std::back_inserter(result.warnings));
  std::ranges::move(lint_scripts(harness.agent), std::back_inserter(result.warnings));
  result.harness = {.asks = asks,
                    .is_runnable = asks.empty() || is_approved(context, harness),
                    .agent = harness.agent,
                    .acceptance = harness.acceptance};
  return result;
}

}  // namespace

Value ValidateResult::to_value() const {
  Value reasons = Value::Array{};
  for (const Error& warning : warnings) reasons.push(warning.what());
  const Value document = policies::complete_document(policy);
  if (!harness)
    return Object{{"valid", true}, {"digest", digest}, {"warnings", reasons}, {"policy", document}};
  return Object{{"valid", true},
                {"digest", digest},
                {"asks", Value::list(harness->asks)},
                {"runnable", harness->is_runnable},
                {"warnings", reasons},
                {"agent", harness->agent},
                {"policy", document},
                {"acceptance", harness->acceptance}};
}

ValidateResult validate_policy(const Context& context, const ValidateRequest& request) {
  if (names_harness(request, context.caller)) return validate_harness(context, request);
  const policies::Policy policy = policy_named_by(request, context.caller);
  return {policies::policy_digest(policy), policy, lint_policy(policy, context.caller)};
}

std::string digest_policy(const Context& context, const ValidateRequest& request) {
  if (names_harness(request, context.caller))
    return read_harness(request.paths[0], context.caller).digest;
  return policies::policy_digest(policy_named_by(request, context.caller));
}

}  // namespace stockade::engine
