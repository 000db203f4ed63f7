#include "engine/run/launch.h"

#include "base/json.h"
#include "base/os/broker_client.h"
#include "base/path.h"
#include "base/text.h"
#include "engine/run/host_environment.h"
#include "engine/run/host_programs.h"
#include "engine/run/image_choice.h"
#include "engine/run/launch_spec.h"
#include "engine/run/network_setup.h"
#include "engine/run/project.h"
#include "engine/run/revocations.h"
#include "engine/run/toolchains.h"
#include "policies/document.h"
#include "policies/network/access.h"
#include "protocol/broker.h"

namespace stockade::engine {

namespace {

// A check may need the operator's roots and proxy, though its task has no network.
policies::Policy with_hosts_of_checks(policies::Policy policy, const Value& harness) {
  for (const Value& check :
       harness.is_null() ? Value::Array() : harness["acceptance"]["checks"].items()) {
    for (const std::string& host : check["allow"].texts())
      policy.network.allow.insert(policies::Target::parse_grant(host).at(0));
  }
  return policy;
}

Value with_service_denied(Value found, const std::string& state) {
  const Fd file = open_setting_if_present(join_path(state, kServiceEndpoints));
  const std::string endpoints = file ? read_all(file.get()) : "";
  if (!endpoints.empty())
    found.set("network", Object{{"deny", Value::list(split(endpoints, '\n'))}});
  return found;
}

// Adds the files that the caller's terminal, locale and toolchains need.
Value with_environment(Value found, const policies::Policy& policy, const Variables& passed,
                       const Caller& caller) {
  policies::Policy more;
  const AsCaller as_caller(caller);
  add_terminal_and_locale(more, policy, passed, caller);
  add_toolchains(more, policy, passed, caller);
  if (more.files.read_if_present.empty() && more.files.caches.empty() && more.files.create.empty())
    return found;
  policies::merge_document(more, found, "what was found on this host");
  return policies::canonical_document(more);
}

void keep_secrets_out(const Secrets& secrets, const protocol::RunRequest& request) {
  if (secrets.by_name.empty()) return;
  secrets.keep_out_of(to_byte_json(request.policy), "the policy");
  secrets.keep_out_of(to_byte_json(request.harness), "the harness or its input");
  for (const std::string& entry : request.passed_environment)
    secrets.keep_out_of(entry, "the variable " + entry.substr(0, entry.find('=')));
  for (const auto* words : {&request.command, &request.checks, &request.labels}) {
    for (const std::string& word : *words) secrets.keep_out_of(word, "the command line");
  }
}

}  // namespace

protocol::SupervisorLink launch(const Context& context, const policies::Policy& policy,
                                protocol::RunRequest request, std::vector<int> fds,
                                const std::vector<std::string>& regranted) {
  const policies::Config config = policies::Config::load(context.home.config);
  const policies::Policy widest = with_hosts_of_checks(policy, request.harness);
  const policies::Wiring wiring = wire(widest, config);
  Secrets secrets = Secrets::fetch(wiring, config, context.keeper.value_or(context.caller));
  if (widest.has_network() && policies::Access(widest, wiring).reaches_beyond_loopback(false))
    secrets.add_proxy(config);
  request.policy = policies::canonical_document(policy);
  request.whole_policy = policies::complete_document(policy);
  request.policy_digest = policies::policy_digest(policy);
  if (!policy.files.image.empty()) request.image = choose_image(context, policy, request);
  const CredentialFiles credentials =
      wiring.providers.empty() ? CredentialFiles()
                               : CredentialFiles::find(context, policy.files, request.origin_id);
  request.found = found_on_host(policy, context.caller, secrets.files, credentials);
  const Variables passed = passed_variables(policy.process, request.image);
  request.found = with_environment(request.found, policy, passed, context.caller);
  if (widest.has_network()) {
    request.wiring = wiring.to_value();
    request.found = with_service_denied(request.found, context.home.state);
  }
  const std::map<std::string, std::string> placeholders = wiring.variables();
  for (const auto& [name, value] : passed) {
    if (!placeholders.contains(name))
      request.passed_environment.push_back(format("{}={}", name, value));
  }
  keep_secrets_out(secrets, request);
  const std::vector<std::string> revoked =
      inherited_revocations(context.home.state, request.origin_id, regranted);
  protocol::LaunchSpec spec = launch_spec_for(policy, wiring, request, revoked);
  spec.files.volumes = volumes_in_project(policy.files, context.caller);
  spec.files.substitutes = credentials.substitutes;
  spec.warnings = credentials.notices();
  spec.files.asked_hide = policy.files.asked_hide;  // Nobody asked for what was found.
  for (const auto& [name, value] : passed) spec.process.pass_env.insert(name);
  request.spec = spec.plain();

  request.caller = context.caller;
  request.home = context.home;
  request.cgroup_parent = config.cgroup_parent;
  request.retention = config.retention;
  const Fd sealed = secrets.sealed();
  fds.insert(fds.begin(), sealed.get());
  if (!deputy()) return protocol::SupervisorLink::run(std::move(request), fds);
  return {Channel(deputy()->ask(protocol::to_monitor::kStart, request.to_object(), fds).take_fd(0)),
          0};
}

protocol::SupervisorLink start_task(const Context& context, const RunPlan& plan,
                                    const protocol::Stdio& stdio) {
  protocol::RunRequest request = plan.request;
  request.is_attended = stdio.has_terminal();
  if (!plan.runs_harness()) request.stdio = stdio;
  std::vector<int> fds = borrow(plan.files);
  if (plan.origin.layers) fds.push_back(plan.origin.layers.get());
  return launch(context, plan.policy, std::move(request), fds, plan.regranted);
}

store::Result result_in(const std::optional<Message>& message) {
  if (!message) return store::Result::failure(store::Status::kLost, Error("the supervisor died"));
  if (message->type == kFailedMessage)
    return store::Result::failure(store::Status::kError, failure_in(*message));
  return store::Result::from(message->body["result"]);
}

store::Result run_trial(const Context& context, const policies::Policy& policy,
                        const std::vector<std::string>& command) {
  protocol::SupervisorLink link =
      launch(context, policy, {.command = command, .workspace_is_named = true, .is_trial = true});
  std::optional<Message> message;
  do {  // Dropping the task's streams unread closes them.
    message = link.channel.receive();
  } while (message && (message->type == protocol::reply::kStreams ||
                       message->type == protocol::reply::kStarted));
  link.wait_until_gone();
  return result_in(message);
}

}  // namespace stockade::engine
