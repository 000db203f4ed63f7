#include "client/launch.h"

#include "policies/config.h"
#include "policies/document.h"

namespace stockade {

SupervisorLink launch(const Context& context, const Policy& policy, RunRequest request,
                      const std::vector<int>& fds) {
  const Config config = Config::load(context.home.config);
  std::optional<SupervisorLink> scoped;
  if (config.cgroup_parent.empty()) scoped = SupervisorLink::start_in_scope();
  SupervisorLink link = scoped ? std::move(*scoped) : SupervisorLink::start();

  request.policy = canonical_document(policy);
  for (const std::string& name : policy.process.pass_env) {
    if (const char* value = std::getenv(name.c_str()))
      request.passed_environment.push_back(format("{}={}", name, value));
  }
  request.caller = context.caller;
  request.home = context.home;
  request.cgroup_parent = config.cgroup_parent;
  request.owns_scope = link.owns_scope;
  request.retention = config.retention;
  link.channel.send(request::kRun, request.to_object(), fds);
  return link;
}

}  // namespace stockade
