#include "engine/run/run_plan.h"

#include <sys/file.h>

#include <algorithm>
#include <utility>

#include "base/os/links.h"
#include "base/text.h"
#include "engine/harnesses/approvals.h"
#include "engine/policy/lints.h"
#include "engine/policy/resolve.h"
#include "engine/run/harness_plan.h"
#include "engine/run/image_choice.h"
#include "policies/document.h"
#include "policies/keys.h"
#include "store/files/turns.h"

namespace stockade::engine {
namespace {

constexpr size_t kMostLabels = 32;
constexpr size_t kLongestLabel = 512;
constexpr size_t kMostChecks = 16;
constexpr size_t kLongestCheck = 4096;

void take_options(protocol::RunRequest& run, const StartRequest& request) {
  if (!request.command.empty()) run.command = request.command;
  run.checks = request.checks.value_or(run.checks);
  run.labels.insert(run.labels.end(), request.labels.begin(), request.labels.end());
  run.name = request.name.value_or(run.name);
  run.key = request.key.value_or("");
  run.detached = request.detached;
  run.is_disposable = request.is_disposable;
  run.tied_to = request.tied_to;
}

// `run` has what the request and the earlier task come to together.
void check_options(const protocol::RunRequest& run, const StartRequest& request) {
  for (const auto& [flag, is_given] : {std::pair("--input", request.input.has_value()),
                                       {"--input-file", request.read_input != nullptr},
                                       {"--unapproved", request.is_unapproved},
                                       {"--replay", request.replays}}) {
    if (is_given && !run.harness)
      throw Error(format("{} is for a harness", flag),
                  "leave it off, or name a harness's folder in place of the command");
  }
  if (request.wants_terminal && run.harness)
    throw Error("a harness has no terminal", "leave off --tty");
  if (run.command.empty() && !run.detached)
    throw Error("there is no command to run", "put one after --, or use --detach for an idle task");
  if (request.name) policies::check_name(run.name);
  if (run.name == store::kLastLink)
    throw Error("--name: \"last\" means a project's newest task", "choose another name");
  if (request.key && run.key.empty()) throw Error("--key is empty", "give it some text");
  const auto is_bad_label = [](const std::string& label) {
    return label.find('=') == std::string::npos || label.starts_with('=') ||
           label.size() > kLongestLabel || as_utf8(label) != label;
  };
  if (run.labels.size() > kMostLabels || std::ranges::any_of(run.labels, is_bad_label)) {
    throw Error("--label: not KEY=VALUE, or too many",
                format("give up to {} labels of {} bytes of UTF-8", kMostLabels, kLongestLabel));
  }
  const auto is_bad_check = [](const std::string& check) {
    return trim(check).empty() || check.size() > kLongestCheck;
  };
  if (run.checks.size() > kMostChecks || std::ranges::any_of(run.checks, is_bad_check)) {
    throw Error("--check: empty, too long, or too many",
                format("give up to {} commands of {} bytes", kMostChecks, kLongestCheck));
  }
  if (request.wants_terminal && !run.detached)
    throw Error("--tty is for a detached task", "leave it off: a terminal is passed on anyway");
}

bool names_workspace(const policies::Policy& policy, const policies::PolicyChoice& choice) {
  return policy.files.workspace.path != "." ||
         std::ranges::count(choice.settings, "files.workspace",
                            &policies::PolicyChoice::Setting::key) > 0;
}

// Going back to a turn must not lift the limits on sending that a later run added.
void add_later_restrictions(policies::Policy& policy, const store::TaskRecord& task) {
  policies::Policy latest = inherited_policy(task.definition());
  policy.files.private_paths.merge(latest.files.private_paths);
  policy.network.deny.merge(latest.network.deny);
}

void plan_from_earlier_task(const Context& context, const StartRequest& request, RunPlan& plan) {
  const Tasks tasks(context);
  const store::TaskRecord record = tasks.find_with_turn(request.origin_task);
  const store::Result earlier = tasks.state_of(record);
  tasks.migrate(record);
  const store::Definition definition = record.definition();
  protocol::RunRequest& run = plan.request;
  // A checkpoint or a turn never changes, so to resume one is to fork it.
  const bool is_snapshot = earlier.status == store::Status::kCheckpoint || record.turn();
  if (is_snapshot) run.origin = protocol::Origin::kFork;
  if (record.turn()) run.origin_turn = record.turn()->number;
  if (record.turn() && request.replays)
    throw Error("--replay runs all of a task's replies anew", "name the task, and not a turn");
  run.origin_id = record.id();
  run.command = definition.command;
  run.checks = definition.checks;
  run.image = definition.image;
  run.workspace_is_named = true;
  if (run.origin == protocol::Origin::kResume) run.name = earlier.name;
  for (const auto& [key, value] : earlier.labels) run.labels.push_back(format("{}={}", key, value));

  policies::Policy base = inherited_policy(definition);
  if (record.turn()) add_later_restrictions(base, record.present());
  if ((earlier.command_started || is_snapshot) && !request.replays)
    base.setup = {};  // The set-up has run, and what it made is in the task's files.
  plan.policy = resolve_policy(request.policy, context.caller, base);
  policies::FilePolicy& files = plan.policy.files;
  const bool has_moved =
      files.mode != policies::WorkspaceMode::kNone && !definition.has_image_folder() &&
      real_path(context.caller.expand(files.workspace.path)) != definition.workspace_source;
  if (has_moved && real_path(definition.workspace_source).empty())
    throw Error(
        format("the workspace of task {}, {}, has gone", record.id(), definition.workspace_source),
        "put a directory back there, even an empty one");
  if (files.image != base.files.image)
    throw Error(format("task {} must keep its root", record.id()), "leave out --image");
  if (files.mode != base.files.mode || has_moved || files.image_folder != base.files.image_folder ||
      files.workspace.inside != base.files.workspace.inside) {
    throw Error(format("task {} must keep its workspace, {}, and its mode", record.id(),
                       definition.workspace_source),
                "leave out --workspace and --mode");
  }
  files.workspace = base.files.workspace;
  if (run.origin == protocol::Origin::kFork) plan.origin = tasks.lock_layers(record.present());
  if (run.origin == protocol::Origin::kResume) plan.origin.lock = tasks.hold_ended(record, LOCK_EX);
  if (definition.harness && request.command.empty())
    plan_later_harness_run(context, request, record, plan);
  if (request.replays) plan.origin = {};
}

void plan_new_task(const Context& context, const StartRequest& request, RunPlan& plan) {
  if (request.harness) {
    plan_harness_run(context, request, *request.harness, plan);
  } else if (request.harness_path) {
    policies::Harness harness = read_harness(*request.harness_path, context.caller);
    if (!request.quiet) report_lints(context, lint_harness_folder(harness.folder));
    plan_harness_run(context, request, std::move(harness), plan);
  } else {
    plan.policy = resolve_policy(request.policy, context.caller, request.base_policy);
    if (!plan.policy.files.image.empty() && request.command.empty() && !request.detached)
      plan.request.command = command_of_image(context, plan.policy.files.image);
  }
  // A pattern that hides nothing would expose what it was meant for. A caller that brings a
  // harness or a policy ready made has judged its patterns.
  if (!request.harness && !request.base_policy) {
    for (const Error& lint : lint_patterns(plan.policy, context.caller)) throw Error(lint);
  }
  plan.request.workspace_is_named = names_workspace(plan.policy, request.policy);
}

}  // namespace

policies::Policy inherited_policy(const store::Definition& definition) {
  policies::Policy policy;
  policies::merge_document(policy, definition.policy, "the task's policy");
  const auto anchored = [&](policies::PathGrant grant) {
    grant.path = definition.caller.expand(grant.path);
    grant.origin = "the earlier task's policy";
    return grant;
  };
  policies::FilePolicy& files = policy.files;
  // A stored policy never asks for a repository, so there "git:/app" is the folder "git".
  if (std::exchange(files.wants_repository, false)) {
    policies::set_key(policy, *policies::find_key("files.workspace"),
                      "./" + definition.policy["files"]["workspace"].text(), "the task's policy");
  }
  files.workspace = anchored(files.workspace);
  for (std::set<policies::PathGrant>* grants :
       {&files.read, &files.read_if_present, &files.write, &files.copy, &files.caches}) {
    for (const policies::PathGrant& grant : std::exchange(*grants, {}))
      grants->insert(anchored(grant));
  }
  // The stored policy does not say which of its entries came from a shipped one.
  files.hide_by_user.clear();
  if (!definition.asked.is_null()) {
    const std::vector<std::string> patterns = definition.asked["hide"].texts();
    const std::vector<std::string> variables = definition.asked["pass_env"].texts();
    files.hide_by_user = {patterns.begin(), patterns.end()};
    policy.process.pass_env_by_user = {variables.begin(), variables.end()};
  }
  return policy;
}

std::string RunPlan::digest() const {
  return request.harness ? request.harness->digest : policies::policy_digest(policy);
}

RunPlan plan_task(const Context& context, const StartRequest& request) {
  RunPlan plan{.request = {.origin = request.origin},
               .regranted = request.regranted,
               .wants_terminal = request.wants_terminal};
  if (request.origin == protocol::Origin::kNew) {
    plan_new_task(context, request, plan);
  } else {
    plan_from_earlier_task(context, request, plan);
  }
  take_options(plan.request, request);
  check_options(plan.request, request);
  return plan;
}

void check_plan(const Context& context, const RunPlan& plan,
                const std::optional<std::string>& wanted_digest) {
  if (wanted_digest && lower_case(*wanted_digest) != plan.digest()) {
    throw Error(ErrorKind::kConflict,
                format("--digest: the digest is {}, not {}", plan.digest(), *wanted_digest),
                "review it; stockade digest takes the same files and flags, and prints the digest");
  }
  for (const Error& missing : missing_paths(plan.policy, context.caller)) throw Error(missing);
}

}  // namespace stockade::engine
