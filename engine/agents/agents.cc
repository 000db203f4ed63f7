#include "engine/agents/agents.h"

#include <algorithm>

#include "base/os/host_program.h"
#include "base/os/sockets.h"
#include "base/text.h"
#include "engine/agents/documents.h"
#include "engine/agents/project_settings.h"
#include "engine/agents/user_settings.h"
#include "engine/logins/login.h"
#include "engine/run/project.h"

namespace stockade::engine {
namespace {

// A resumed task keeps its own flags, and gains only the answers that were saved meanwhile.
std::vector<policies::PolicyChoice::Document> policies_of_agent(const Context& context,
                                                                const AgentDefinition& agent,
                                                                const StartRequest& request) {
  std::string directory = context.caller.directory;
  for (const auto& [key, text] : request.policy.settings) {
    if (key != "files.workspace") continue;
    const std::string path = text.starts_with(policies::kRepositoryPrefix)
                                 ? text.substr(policies::kRepositoryPrefix.size())
                                 : text;
    directory = context.caller.expand(path.substr(0, path.find(':')));
  }
  std::vector<policies::PolicyChoice::Document> documents = project_policies(context, directory);
  if (request.origin == protocol::Origin::kNew) {
    documents.insert(documents.begin(), agent.policy.begin(), agent.policy.end());
    return documents;
  }
  for (auto& [name, value] : documents) {
    if (value.is<Object>())
      value = keeping_only(value, {"network/allow", "network/deny", "network/registries"}, {});
  }
  return documents;
}

// A provider that the user names comes first, then a subscription that they have signed in to.
void choose_provider(const Context& context, const AgentDefinition& agent,
                     policies::Policy& policy) {
  if (!policy.providers.empty()) return policy.providers_if_present.clear();
  if (agent.subscription.empty()) return;
  const policies::Config config = policies::Config::load(context.home.config, *context.broker);
  if (Login(context, credential_named(agent.subscription, config)).stored()) {
    policy.providers = {agent.subscription};
    return policy.providers_if_present.clear();
  }
  try {
    resolve_connections(context, policy, config);
  } catch (const Error& error) {
    throw error.with_cure(
        format("for a subscription, stockade login {}; or {}", agent.name, error.cure()));
  }
}

// Another session of the project may have a port that was saved for all of them.
void drop_taken_ports(const Context& context, policies::Policy& policy) {
  std::erase_if(policy.network.publish, [&](const auto& ports) {
    try {
      listen_at({kLoopback4, ports.first});
      return false;
    } catch (const Error& error) {
      context.warn(error.at(format("warning: port {} is not published", ports.first)));
      return true;
    }
  });
}

}  // namespace

store::Result last_task_of_agent(const Context& context, const std::string& name) {
  const std::string project = project_of(context.caller.directory, context.caller);
  for (store::Result& task : Tasks(context).list(false, {format("{}={}", kAgentLabel, name)})) {
    if (task.status != store::Status::kCheckpoint && !task.workspace.empty() &&
        project_of(task.workspace, context.caller) == project)
      return std::move(task);
  }
  throw Error(ErrorKind::kNotFound, format("{} has no task in {} to continue", name, project),
              "leave off --continue");
}

RunPlan plan_agent(const Context& context, const std::string& name, StartRequest request) {
  const AgentDefinition agent = AgentDefinition::load(name, context.home.config);
  const bool is_new = request.origin == protocol::Origin::kNew;
  std::vector<std::string> command = is_new ? agent.command : agent.continuing;
  if (!is_new && !request.command.empty() && agent.continuing_with.contains(request.command[0])) {
    command = agent.continuing_with.at(request.command[0]);
    request.command.erase(request.command.begin());
  }
  request.command.insert(request.command.begin(), command.begin(), command.end());
  request.policy.documents = policies_of_agent(context, agent, request);
  if (is_new) request.labels.push_back(format("{}={}", kAgentLabel, name));
  RunPlan plan = plan_task(context, request);
  // Only the user's own word makes a workspace of the home.
  if (is_new)
    plan.request.workspace_is_named = std::ranges::count(request.policy.settings, "files.workspace",
                                                         &policies::PolicyChoice::Setting::key) > 0;
  policies::FilePolicy& files = plan.policy.files;
  if (files.image.empty() && command[0].find('/') == std::string::npos) {
    if (find_on_host(command[0], context.caller).empty())
      throw Error(format("{} is not on your PATH", command[0]),
                  "install it; behind sudo, add --preserve-env=PATH");
    files.programs.insert(command[0]);
  }
  if (std::ranges::count(request.policy.settings, "network.publish",
                         &policies::PolicyChoice::Setting::key) == 0)
    drop_taken_ports(context, plan.policy);
  choose_provider(context, agent, plan.policy);
  add_user_settings(context, agent, plan);
  return plan;
}

}  // namespace stockade::engine
