#include "engine/harnesses/approvals.h"

#include <fcntl.h>

#include "base/path.h"
#include "base/text.h"
#include "engine/harnesses/registry.h"
#include "engine/run/connections.h"
#include "policies/config.h"

namespace stockade::engine {

policies::Harness read_harness(const std::string& path, const Caller& caller) {
  Folder folder;
  try {
    const AsCaller as_caller(caller);
    folder = Folder::read(path);
  } catch (const Error& error) {
    throw(error.cure().empty()
              ? error.with_cure("name a harness's folder, or put -- before a command")
              : error)
        .at(path);
  }
  return policies::Harness::from(std::move(folder), normal_path(path));
}

bool is_harness(const std::string& path, const Caller& caller) {
  const AsCaller as_caller(caller);
  return static_cast<bool>(Fd(open(path.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC)));
}

bool is_approved(const Context& context, const std::string& digest) {
  return !Registry(context).approval(digest).is_null();
}

bool is_approved(const Context& context, const policies::Harness& harness) {
  return is_approved(context, harness.digest) && Registry(context).matches_saved_revision(harness);
}

std::vector<std::string> asks_of(const Context& context, const policies::Harness& harness) {
  return harness.asks(policies::Config::load(context.home.config, *context.broker),
                      policies::Harness::CallerChecks::kPresent);
}

ApprovalCandidate prepare_approval(const Context& context, const std::string& path) {
  policies::Harness harness = read_harness(path, context.caller);
  const policies::Config config = policies::Config::load(context.home.config, *context.broker);
  // Throws, so that a mistyped name is not approved as a grant.
  resolve_connections(context, harness.policy, config);
  std::vector<std::string> asks = asks_of(context, harness);
  return {std::move(harness), context.caller.expand(path), std::move(asks)};
}

Value approve_harness(const Context& context, const ApprovalCandidate& candidate,
                      const std::string& by) {
  return Registry(context).approve(candidate.harness, candidate.asks, candidate.path, by);
}

ApprovalList list_approvals(const Context& context) {
  return {Registry(context).approvals()};
}

WithdrawResult withdraw_approvals(const Context& context, const std::string& wanted) {
  constexpr size_t kShortestPrefix = 4;
  const std::string prefix = is_harness(wanted, context.caller)
                                 ? read_harness(wanted, context.caller).digest
                                 : lower_case(wanted);
  const Registry registry(context);
  WithdrawResult result;
  for (const Value& approval : registry.approvals()) {
    const std::string& digest = approval["digest"].text();
    const bool has_prefix = prefix.size() >= kShortestPrefix && digest.starts_with(prefix);
    if (approval["name"].text() != wanted && !has_prefix) continue;
    registry.withdraw(digest);
    result.digests.push_back(digest);
  }
  return result;
}

}  // namespace stockade::engine
