#include "service/worker/submission.h"

#include <sys/file.h>
#include <unistd.h>
#include "base/json.h"
#include "base/os/broker_client.h"
#include "base/os/links.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/run/foreground.h"
#include "engine/harnesses/registry.h"
#include "engine/policy/resolve.h"
#include "engine/run/harness_plan.h"
#include "engine/run/launch.h"
#include "engine/run/network_setup.h"
#include "engine/tasks/tasks.h"
#include "policies/document.h"
#include "policies/loader.h"
#include "protocol/broker.h"
#include "protocol/harness.h"
#include "protocol/service.h"
#include "store/empty_workspace.h"
#include "store/sweep.h"

namespace stockade::service {
namespace {

constexpr const char* kWorkspaceInside = "/workspace";

protocol::Rejection forbidden(const Principal& principal, const std::string& what) {
  return {403, format("the caller {} may not have {}", principal.name(), what),
          "do without, or ask the operator for it"};
}

// The supervisor looks again, at what it has opened.
void check_paths(const policies::FilePolicy& files, const Principal& principal) {
  const Caller& caller = principal.context.caller;
  const auto check_one = [&](const policies::PathGrant& grant, bool to_write) {
    const AsCaller as_caller(caller);
    const std::string path = caller.expand(grant.path);
    const std::string real = real_path(path);
    if (!principal.allowance.reach.holds(real.empty() ? path : real, to_write))
      throw forbidden(principal, format("{}{}", path, to_write ? ", to write" : ""));
  };
  if (files.mode != policies::WorkspaceMode::kNone && files.workspace.path != ".")
    check_one(files.workspace, files.mode == policies::WorkspaceMode::kInPlace);
  for (const auto* grants : {&files.read, &files.read_if_present, &files.copy, &files.write}) {
    for (const policies::PathGrant& grant : *grants) check_one(grant, grants == &files.write);
  }
  // A pattern is walked on the host.
  for (const auto* patterns : {&files.hide, &files.hide_at_start, &files.private_paths}) {
    for (const std::string& pattern : *patterns) {
      if (pattern.starts_with('/') || pattern.starts_with('~')) check_one({pattern}, false);
      if (!principal.allowance.is_operator() &&
          ("/" + pattern + "/").find("/../") != std::string::npos)
        throw forbidden(principal, pattern);
    }
  }
}

// The service's own variables are never a caller's to have.
void forget_usual_variables(policies::Policy& policy) {
  policies::Policy usual;
  policies::PolicyLoader(usual, "").load("default");
  for (const std::string& name : usual.process.pass_env) policy.process.pass_env.erase(name);
}

void check_policy(const policies::Policy& policy, const Principal& principal) {
  if (const std::string beyond = principal.allowance.objection_to(policy); !beyond.empty())
    throw forbidden(principal, beyond);
  check_paths(policy.files, principal);
}

// `extends` can name only what is shipped.
void merge_request(policies::Policy& policy, const Value& request) {
  if (!request["policy"].is_null()) {
    const auto read = [&](const std::string& path) {
      if (path != "policy")
        throw Error(format("there is no shipped policy {}", path),
                    "write its keys into the request");
      return to_json(request["policy"]);
    };
    policies::PolicyLoader(policy, read).load("policy");
  }
  if (request["workspace"].is_null()) return;
  const std::string& path = request["workspace"].text();
  if (!path.starts_with('/') && !path.starts_with('~') && !path.starts_with("image:"))
    throw Error(format("the workspace \"{}\" is not absolute", path),
                "give its whole path on the service's host");
  policies::merge_document(policy, Object{{"files", Object{{"workspace", path}}}}, "workspace");
}

void narrow_by_request(policies::Policy& policy, const Value& request) {
  policies::Policy wanted = policy;
  merge_request(wanted, request);
  policies::lower_limits(policy.limits, wanted.limits);
  // Where it appears is the harness's to say: over a program's directory, it could forge a check.
  policy.files.workspace.path = wanted.files.workspace.path;
  if (wanted.files.workspace.inside.empty())
    wanted.files.workspace.inside = policy.files.workspace.inside;
  if (policy.files.workspace.path != ".") policy.files.image_folder.clear();
  if (policies::policy_digest(wanted) != policies::policy_digest(policy) ||
      !request["checks"].is_null())
    throw protocol::Rejection(
        403, "a request can give a harness only a workspace's path and lower limits",
        "save a revision that has the rest, and have it approved");
}

cli::PolicyChoice choice_in(const protocol::ServiceSpec& service_spec) {
  cli::PolicyChoice choice{service_spec.policy["files"].texts()};
  for (const Value& flag : service_spec.policy["flags"].items())
    choice.flags.push_back({policies::find_key(flag["key"].text()), flag["text"].text()});
  return choice;
}

void give_empty_workspace(policies::FilePolicy& files) {
  if (files.mode == policies::WorkspaceMode::kInPlace) files.mode = policies::WorkspaceMode::kCopy;
  files.workspace = {
      deputy() ? deputy()->ask(protocol::to_monitor::kWorkspace, {}, {}).body["path"].text()
               : store::empty_workspace(),
      files.workspace.inside.empty() ? kWorkspaceInside : files.workspace.inside};
}

cli::Invocation invocation_of(const Value& request, const Principal& principal) {
  cli::Invocation invocation{
      .options = {{"--detach", {}}, {"--label", {"caller=" + principal.name()}}}};
  if (!request["command"].is_null()) invocation.command = request["command"].texts();
  if (!request["checks"].is_null()) invocation.options["--check"] = request["checks"].texts();
  if (!request["disposable"].is_null() && request["disposable"].flag())
    invocation.options["--disposable"] = {};
  if (const Value& input = request["input"]; !input.is_null())
    invocation.options["--input"] = {input.is<std::string>() ? input.text() : to_json(input)};
  for (const auto& [key, value] :
       request["labels"].is_null() ? Object() : request["labels"].members()) {
    if (key == "caller" || key.find('=') != std::string::npos)
      throw Error(format("a label cannot be called {}", key), "choose another key");
    invocation.options["--label"].push_back(format("{}={}", key, value.text()));
  }
  for (const auto& words : {invocation.command, invocation.values("--check")}) {
    if (join(words, "").find('\0') != std::string::npos)
      throw Error("a command cannot hold a NUL", "take it out");
  }
  if (invocation.value("--input").value_or("").size() > protocol::kLongestHarnessText)
    throw protocol::Rejection(413, "the input is longer than 1MiB",
                              "put the rest in the workspace");
  return invocation;
}

// The caller may have less by now than its parent was given.
engine::RunPlan plan_fork(const Value& request, cli::Invocation invocation, Principal principal) {
  for (const char* key : {"harness", "policy", "workspace"}) {
    if (!request[key].is_null())
      throw Error(format("a fork keeps its parent's policy, and takes no {}", key), "leave it out");
  }
  invocation.operands = {request["fork"].text()};
  const store::Definition parent =
      engine::Tasks(principal.context).find(request["fork"].text()).definition();
  if (!parent.harness.is_null())
    throw protocol::Rejection(403, "a harness's task runs only what was approved",
                              "run the harness again");
  engine::RunPlan plan = engine::plan_run(invocation, principal.context, protocol::Origin::kFork);
  if (store::is_empty_workspace(parent.workspace_source))
    principal.allowance.reach.readable.push_back(parent.workspace_source);
  policies::Policy asked = plan.policy;
  if (!asked.files.image_folder.empty()) asked.files.workspace = policies::FilePolicy().workspace;
  check_policy(asked, principal);
  if (!principal.allowance.is_operator()) plan.request.reach = principal.allowance.reach;
  return plan;
}

// Empty if the task has started, or is another's to start.
std::optional<Error> start(const store::QueueEntry& queue_entry, const protocol::Job& job,
                           std::optional<protocol::SupervisorLink>& link) {
  try {
    const Principal principal = Principal::of(job);
    engine::RunPlan plan = plan_request(queue_entry.request, principal, job.service_spec);
    plan.request.id = queue_entry.id;
    std::vector<int> fds = borrow(plan.files);
    if (plan.origin.layers) fds.push_back(plan.origin.layers.get());
    link = engine::launch(principal.context, plan.policy, plan.request, fds);
    const std::optional<Message> first = link->channel.receive();
    if (first &&
        (first->type == protocol::reply::kStarted || first->type == protocol::reply::kExists))
      return std::nullopt;
    const store::Result result = cli::result_in(first);
    return Error(result.reason, result.cure);
  } catch (const std::exception&) {
    return current_error();
  }
}

}  // namespace

Value pinned(Value request, const Principal& principal) {
  if (request["harness"].is_null()) {
    if (!request["digest"].is_null())
      throw Error("a digest is for a harness", "name one, or leave it out");
    return request;
  }
  const std::map<std::string, std::string> current = engine::Registry(principal.context).current();
  const auto approved = current.find(request["harness"].text());
  if (approved == current.end())
    throw protocol::Rejection(
        409, format("no revision of a harness {} is approved", request["harness"].text()),
        principal.allowance.is_operator()
            ? "save one and approve it; a caller's approval does not count for the operator"
            : "save one, and have it approved");
  if (!request["digest"].is_null() && request["digest"].text() != approved->second)
    throw protocol::Rejection(
        409,
        format("the approved revision is {}, not {}", approved->second, request["digest"].text()),
        "review it");
  request.set("digest", approved->second);
  return request;
}

void check_allowed(const policies::Harness& harness, const Principal& principal) {
  policies::Policy policy = harness.policy;
  forget_usual_variables(policy);
  principal.allowance.cap(policy.limits);
  for (const Value& check : harness.acceptance["checks"].items()) {
    for (const std::string& host : check["allow"].texts())
      std::ranges::copy(policies::Target::parse_grant(host),
                        std::inserter(policy.network.allow, policy.network.allow.end()));
  }
  check_policy(policy, principal);
  if (policy.confinement != policies::Confinement::kRequire && !principal.allowance.is_operator())
    throw forbidden(principal, "confinement = auto");
}

engine::RunPlan plan_request(const Value& request, const Principal& principal,
                             const protocol::ServiceSpec& service_spec) {
  const engine::Context& context = principal.context;
  const policies::Allowance& allowance = principal.allowance;
  const cli::Invocation invocation = invocation_of(request, principal);
  if (!request["fork"].is_null()) return plan_fork(request, invocation, principal);
  const engine::Registry registry(context);
  std::optional<policies::Harness> harness;
  if (!request["harness"].is_null()) {
    if (registry.approval(request["digest"].text()).is_null())
      throw protocol::Rejection(409, "the harness's approval has been withdrawn",
                                "have it approved again");
    harness = registry.open(request["digest"].text());
    check_allowed(*harness, principal);
  }

  engine::RunPlan plan{.policy = engine::resolve_policy(
                           choice_in(service_spec), context.keeper.value_or(context.caller),
                           harness ? std::optional(harness->policy) : std::nullopt)};
  policies::Policy& policy = plan.policy;
  const policies::Confinement confinement = policy.confinement;
  allowance.cap(policy.limits);
  harness ? narrow_by_request(policy, request) : merge_request(policy, request);
  if (!service_spec.is_personal) forget_usual_variables(policy);
  check_policy(policy, principal);
  if (policy.confinement > confinement && !allowance.is_operator())
    throw forbidden(principal, "confinement = auto");
  policies::check_consistency(policy);

  plan.request.workspace_is_named =
      policy.files.workspace.path != "." || !policy.files.image_folder.empty();
  if (!allowance.is_operator()) {
    plan.request.reach = allowance.reach;
    for (const policies::PathGrant& volume : std::exchange(policy.files.volumes, {}))
      policy.files.volumes.insert({format("{}.{}", allowance.name, volume.path), volume.inside});
  }
  if (!plan.request.workspace_is_named && !service_spec.is_personal) {
    give_empty_workspace(policy.files);
    if (plan.request.reach) plan.request.reach->readable.push_back(policy.files.workspace.path);
  }
  for (const Error& missing : engine::missing_paths(policy, context.caller)) throw Error(missing);
  if (harness) {
    harness->policy = policy;
    engine::plan_harness(plan, *harness, registry.approval(harness->digest)["path"].text(),
                         invocation, context);
    allowance.cap(policy.limits);  // Planning may have lifted the default cost.
  }
  engine::wire(policy, policies::Config::load(context.home.config));
  engine::take_run_options(plan.request, invocation);
  if (service_spec.is_personal) plan.request.tied_to = getpid();
  return plan;
}

// The supervisor's claim on the id is what makes it once only. After a restart, one that the last
// launcher started may still be setting up, and may yet be refused.
void see_through(const protocol::Job& job) {
  const std::string& id = job.task;
  const engine::Context own{job.service_spec.own, job.service_spec.home};
  const engine::Tasks tasks(own);
  const store::QueueStore queue_store(tasks.store(), job.service_spec.queue_store);
  std::optional<protocol::SupervisorLink> link;
  while (Fd held = queue_store.hold(id)) {
    const store::QueueEntry queue_entry = store::QueueStore::read(held.get());
    if (queue_store.unstarted(id)) break;
    const std::optional<Error> failure =
        tasks.store().has_begun(id) ? std::nullopt : start(queue_entry, job, link);
    const std::optional<store::TaskRecord> begun = tasks.store().open_task(id);
    const bool has_run =
        begun && begun->is_whole() && begun->result().status != store::Status::kQueued;
    if (!failure) held.close();
    tasks.store().await_claim(id);
    if (tasks.store().is_claimed(id)) store::sweep(own.home.state);
    if (const std::optional<store::TaskRecord> record = tasks.store().open_task(id);
        record && record->is_whole()) {
      tasks.await_end(*record);
      break;
    }
    if (failure) return queue_store.end_unstarted(queue_entry, store::Status::kRefused, *failure);
    if (has_run) break;  // And has been removed since.
    if (const std::optional<store::TaskRecord> part = tasks.store().open_task(id);
        part && !part->is_whole())
      tasks.remove_ended(*part);
    usleep(10'000);
  }
  queue_store.dequeue(id);
}

}  // namespace stockade::service
