#include "engine/run/run_plan.h"

#include <algorithm>

#include "base/os/links.h"
#include "base/text.h"
#include "engine/harnesses/approvals.h"
#include "engine/policy/lints.h"
#include "engine/policy/resolve.h"
#include "engine/run/harness_plan.h"
#include "engine/run/image_choice.h"
#include "policies/document.h"

namespace stockade::engine {
namespace {

constexpr size_t kMostLabels = 32;
constexpr size_t kLongestLabel = 512;
constexpr size_t kMostChecks = 16;
constexpr size_t kLongestCheck = 4096;

void take_options(protocol::RunRequest& request, const cli::Invocation& invocation) {
  if (!invocation.command.empty()) request.command = invocation.command;
  if (invocation.has("--check")) request.checks = invocation.values("--check");
  for (const std::string& label : invocation.values("--label")) request.labels.push_back(label);
  request.name = invocation.value("--name").value_or(request.name);
  request.key = invocation.value("--key").value_or("");
  request.detached = invocation.has("--detach");
  request.is_disposable = invocation.has("--disposable");
  if (const std::optional<std::string> pid = invocation.value("--tie")) {
    request.tied_to = parse_number<pid_t>(*pid).value_or(0);
    if (request.tied_to <= 0)
      throw Error(format("--tie: {} is no process id", *pid), "give one, such as $$");
  }
}

void check_options(const protocol::RunRequest& request, const cli::Invocation& invocation) {
  for (const char* flag : {"--input", "--input-file", "--unapproved", "--replay"}) {
    if (invocation.has(flag) && request.harness.is_null())
      throw Error(format("{} is for a harness", flag),
                  "leave it off, or name a harness's folder in place of the command");
  }
  if (invocation.has("--tty") && !request.harness.is_null())
    throw Error("a harness has no terminal", "leave off --tty");
  if (request.command.empty() && !request.detached)
    throw Error("there is no command to run", "put one after --, or use --detach for an idle task");
  if (invocation.has("--name")) policies::check_name(request.name);
  if (request.name == store::kLastLink)
    throw Error("--name: \"last\" means a project's newest task", "choose another name");
  if (invocation.has("--key") && request.key.empty())
    throw Error("--key is empty", "give it some text");
  const auto is_bad_label = [](const std::string& label) {
    return label.find('=') == std::string::npos || label.starts_with('=') ||
           label.size() > kLongestLabel || as_utf8(label) != label;
  };
  if (request.labels.size() > kMostLabels || std::ranges::any_of(request.labels, is_bad_label)) {
    throw Error("--label: not KEY=VALUE, or too many",
                format("give up to {} labels of {} bytes of UTF-8", kMostLabels, kLongestLabel));
  }
  const auto is_bad_check = [](const std::string& check) {
    return trim(check).empty() || check.size() > kLongestCheck;
  };
  if (request.checks.size() > kMostChecks || std::ranges::any_of(request.checks, is_bad_check)) {
    throw Error("--check: empty, too long, or too many",
                format("give up to {} commands of {} bytes", kMostChecks, kLongestCheck));
  }
  if (invocation.has("--tty") && !request.detached)
    throw Error("--tty is for a detached task", "leave it off: a terminal is passed on anyway");
}

bool names_workspace(const policies::Policy& policy, const cli::Invocation& invocation) {
  return policy.files.workspace.path != "." ||
         std::ranges::any_of(invocation.policy.flags,
                             [](const auto& flag) { return flag.key->name == "files.workspace"; });
}

// Its relative paths meant the directory that it was started in.
policies::Policy inherited_policy(const store::Definition& definition) {
  policies::Policy policy;
  policies::merge_document(policy, definition.policy, "the task's policy");
  const auto anchored = [&](policies::PathGrant grant) {
    grant.path = definition.caller.expand(grant.path);
    grant.origin = "the earlier task's policy";
    return grant;
  };
  policies::FilePolicy& files = policy.files;
  files.workspace = anchored(files.workspace);
  for (std::set<policies::PathGrant>* grants :
       {&files.read, &files.read_if_present, &files.write, &files.copy, &files.caches}) {
    for (const policies::PathGrant& grant : std::exchange(*grants, {}))
      grants->insert(anchored(grant));
  }
  // The stored policy does not say which of its entries came from a shipped one.
  files.asked_hide.clear();
  if (!definition.asked.is_null()) {
    const std::vector<std::string> patterns = definition.asked["hide"].texts();
    const std::vector<std::string> variables = definition.asked["pass_env"].texts();
    files.asked_hide = {patterns.begin(), patterns.end()};
    policy.process.asked_env = {variables.begin(), variables.end()};
  }
  return policy;
}

void inherit(RunPlan& plan, const cli::Invocation& invocation, const Context& context) {
  const Tasks tasks(context);
  const store::TaskRecord record = tasks.find(invocation.operands[0]);
  const store::Result earlier = tasks.state_of(record);
  const store::Definition definition = record.definition();
  protocol::RunRequest& request = plan.request;
  if (earlier.status == store::Status::kCheckpoint)
    request.origin = protocol::Origin::kFork;  // It stays as it is.
  request.origin_id = record.id();
  request.command = definition.command;
  request.checks = definition.checks;
  request.image = definition.image;
  request.workspace_is_named = true;
  if (request.origin == protocol::Origin::kResume) request.name = earlier.name;
  for (const auto& [key, value] : earlier.labels)
    request.labels.push_back(format("{}={}", key, value));

  policies::Policy base = inherited_policy(definition);
  if ((earlier.command_started || earlier.status == store::Status::kCheckpoint) &&
      !invocation.has("--replay"))
    base.setup = {};  // Its work is in the files.
  plan.policy = resolve_policy(invocation.policy, context.caller, base);
  policies::FilePolicy& files = plan.policy.files;
  const bool has_moved =
      files.mode != policies::WorkspaceMode::kNone && !definition.has_image_folder() &&
      real_path(context.caller.expand(files.workspace.path)) != definition.workspace_source;
  if (files.image != base.files.image)
    throw Error(format("task {} must keep its root", record.id()), "leave out --image");
  if (files.mode != base.files.mode || has_moved || files.image_folder != base.files.image_folder ||
      files.workspace.inside != base.files.workspace.inside) {
    throw Error(format("task {} must keep its workspace, {}, and its mode", record.id(),
                       definition.workspace_source),
                "leave out --workspace and --mode");
  }
  files.workspace = base.files.workspace;
  if (request.origin == protocol::Origin::kFork) plan.origin = tasks.hold_still(record);
  if (request.origin == protocol::Origin::kResume)
    plan.origin.lock = tasks.hold_ended(record, LOCK_EX);
  if (!definition.harness.is_null() && invocation.command.empty())
    plan_later_run(plan, record, invocation, context);
  if (invocation.has("--replay")) plan.origin = {};
}

}  // namespace

RunPlan plan_run(const cli::Invocation& invocation, const Context& context,
                 protocol::Origin origin) {
  RunPlan plan{.request = {.origin = origin}};
  if (origin == protocol::Origin::kNew) {
    if (invocation.operands.empty()) {
      plan.policy = resolve_policy(invocation.policy, context.caller);
      if (!plan.policy.files.image.empty() && invocation.command.empty() &&
          !invocation.has("--detach"))
        plan.request.command = command_of_image(context, plan.policy.files.image);
    } else {
      const std::string& path = invocation.operands[0];
      const policies::Harness harness = read_harness(path, context.caller);
      if (!invocation.quiet) warn_of(slips_in_folder(harness.folder));
      plan_harness(plan, harness, path, invocation, context);
    }
    for (const Error& slip : slips_in_patterns(plan.policy, context.caller)) throw Error(slip);
    plan.request.workspace_is_named = names_workspace(plan.policy, invocation);
  } else {
    inherit(plan, invocation, context);
  }
  if (invocation.has("--apply") && !plan.policy.files.image_folder.empty())
    throw Error("--apply: a folder of an image is not on the host",
                "use stockade diff --patch, or stockade image commit");
  take_run_options(plan.request, invocation);
  return plan;
}

RunPlan plan_run_of(const policies::Harness& harness, const std::string& path,
                    const cli::Invocation& invocation, const Context& context,
                    const std::string& vouched_by) {
  RunPlan plan;
  plan_harness(plan, harness, path, invocation, context, vouched_by);
  plan.request.workspace_is_named = names_workspace(plan.policy, invocation);
  take_run_options(plan.request, invocation);
  return plan;
}

void take_run_options(protocol::RunRequest& request, const cli::Invocation& invocation) {
  take_options(request, invocation);
  check_options(request, invocation);
}

}  // namespace stockade::engine
