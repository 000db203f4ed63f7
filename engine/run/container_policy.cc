#include "engine/run/container_policy.h"

#include "engine/policy/resolve.h"

namespace stockade::engine {

policies::Policy container_policy(const Context& context, const policies::PolicyChoice& choice,
                                  const policies::Limits& limits) {
  constexpr const char* kUnset = "unset";
  const policies::Policy base{.limits = limits,
                              .files = {.image = kUnset, .mode = policies::WorkspaceMode::kNone},
                              .process = {.sudo = true}};
  policies::Policy policy = resolve_policy(choice, context.caller, base);
  if (policy.files.image != kUnset)
    throw Error("--image: the file names the images", "leave it out");
  if (policy.files.workspace.path != "." && policy.files.mode == policies::WorkspaceMode::kNone)
    policy.files.mode = policies::WorkspaceMode::kCopy;
  return policy;
}

void remove_outside_access(policies::Policy& policy) {
  policy.network = {.publish = std::move(policy.network.publish),
                    .peers = std::move(policy.network.peers)};
  policy.credentials.clear();
  policy.providers.clear();
  policy.providers_if_present.clear();
  policy.setup.allow.clear();
}

}  // namespace stockade::engine
