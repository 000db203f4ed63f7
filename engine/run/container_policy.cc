#include "engine/run/container_policy.h"

#include <algorithm>

#include "base/glob.h"
#include "base/os/links.h"
#include "base/path.h"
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

std::function<bool(const std::string&)> hidden_path_test(const Context& context,
                                                         const policies::FilePolicy& files) {
  const AsCaller as_caller(context.caller);
  const Caller anchor{.home = as_pattern(real_path(context.caller.home)),
                      .directory = as_pattern(context.caller.directory)};
  std::vector<std::string> patterns;
  const auto add_real = [&](const std::string& path) {
    if (const std::string real = real_path(path); !real.empty())
      patterns.push_back(as_pattern(real));
  };
  for (const auto* list : {&files.hide, &files.hide_at_start}) {
    for (const std::string& pattern : *list) {
      patterns.push_back(anchor.expand(pattern));
      add_real(context.caller.expand(pattern));
    }
  }
  const Home usual = Home::under(context.caller.home);
  for (const std::string& own :
       {context.home.state, context.home.config, context.home.own, usual.state, usual.config})
    add_real(own);
  return [patterns](std::string path) {
    for (; path.size() > 1; path = parent_path(path)) {
      if (std::ranges::any_of(patterns,
                              [&](const std::string& pattern) { return matches(pattern, path); }))
        return true;
    }
    return false;
  };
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
