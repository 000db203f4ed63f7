#include "engine/workspace/merged_check.h"

#include <algorithm>

#include "base/digest.h"
#include "base/os/process.h"
#include "base/path.h"
#include "base/text.h"
#include "engine/run/launch.h"
#include "engine/workspace/host_snapshot.h"
#include "engine/workspace/host_work.h"
#include "engine/workspace/protection.h"
#include "engine/workspace/sync.h"
#include "protocol/harness.h"
#include "store/files/index_lookup.h"

namespace stockade::engine {
namespace {

constexpr int kMostRounds = 3;

// Returns a digest of what the host has changed since the task's base, or "" if that is nothing.
// Git's own data and ignored files do not count.
std::string digest_of_host_work(const Context& context, const store::TaskRecord& record) {
  const store::Definition definition = record.definition();
  const HostSnapshot snapshot(context, record, inherited_policy(definition));
  context.broker->unlock_task_files();
  const store::BaseFiles base(record, definition);
  const store::GitContext git = store::GitContext::of(record);
  IgnoredPaths rules = IgnoredPaths::in_base(definition, git, base);
  store::Changes changes = store::compare_bases(record, snapshot.record());
  store::look_up_in_index(changes, record, definition, git, base);
  std::erase_if(changes, [&](const store::Change& change) {
    const auto path = path_within(join_path(definition.roots.at(change.root).source, change.path),
                                  definition.workspace_source);
    return !path || change.is_implied || !Protection::repository_of_data(*path).empty() ||
           (change.in_index == store::InIndex::kNo &&
            is_ignored(rules, *path, change.wanted.is_directory() || change.found.is_directory()));
  });
  return changes.empty() ? "" : sha256_hex(store::to_text(changes));
}

enum class Trial : uint8_t { kNeedsNoCheck, kWritesFiles, kCannotBeChecked };

Trial trial_of(const Context& context, const std::string& id) {
  const ApplyResult tried = apply_changes(context, {.task = id, .is_dry_run = true});
  const auto is_merged = [&](const GitListing::Ref& moved) {
    return moved.name.starts_with(GitState::kBranches) &&
           std::ranges::count(tried.changes.git.refs, moved.to, &GitListing::Ref::to) == 0;
  };
  if (!tried.left_trees.empty() && std::ranges::any_of(tried.moved.refs, is_merged))
    return Trial::kCannotBeChecked;
  return tried.conflicts.empty() && !tried.changes.changes.empty() ? Trial::kWritesFiles
                                                                   : Trial::kNeedsNoCheck;
}

VerdictApply without_verdict(store::Result result, std::string reason, std::string cure) {
  result.status = store::Status::kVerifyFailed;
  result.reason = std::move(reason);
  result.cure = std::move(cure);
  ApplyResult apply{.conflicts = {{".", result.reason, false, result.cure}}};
  return {std::move(apply), std::move(result)};
}

// Returns nothing if the merged tree passes the checks.
std::optional<VerdictApply> check_merged_tree(const Context& context,
                                              const store::TaskRecord& record,
                                              store::Result ended) {
  RunPlan plan = plan_task(context, {.origin = protocol::Origin::kFork,
                                     .origin_task = record.id(),
                                     .prints_answer = false,
                                     .quiet = true});
  plan.request.command = {protocol::kAgentProgram, protocol::kDoNothingFlag};
  if (plan.runs_harness()) plan.request.answer_to_check = record.result().output.value_or("");
  plan.policy.network.publish.clear();
  plan.request.is_trial = true;
  protocol::SupervisorLink link = start_synced_task(context, plan);
  const store::Result result = await_trial(link);
  if (result.status == store::Status::kSuccess) return std::nullopt;
  ended.checks = result.checks;
  const auto failed = std::ranges::find(result.checks, false, &store::CheckResult::passed);
  return without_verdict(
      std::move(ended),
      failed == result.checks.end() ? "the merged tree could not be checked: " + result.reason
                                    : format("the check {} fails on the merged tree: {}",
                                             failed->name, trim(failed->feedback)),
      format("go on with stockade resume --sync {0}, or merge unchecked with stockade apply {0}",
             record.id()));
}

}  // namespace

Value VerdictApply::to_value() const {
  Value value = result.to_value();
  value.add("applied", apply.is_applied);
  value.add("conflicts", engine::to_value(apply.conflicts));
  return value;
}

// Each step that reads a task's files enters a user namespace, and so has a process of its own.
VerdictApply apply_with_verdict(const Context& context, const store::Result& ended) {
  const std::string& id = ended.id;
  const Tasks tasks(context);
  const store::TaskRecord record = tasks.find(id);
  const store::Result sealed = tasks.await_end(record);
  const auto apply = [&](bool merges_files) {
    return VerdictApply{apply_changes(context, {.task = id, .merges_files = merges_files}), ended};
  };
  if (sealed.status != store::Status::kSuccess || sealed.checks.empty() || sealed.changes == 0)
    return apply(true);
  if (record.definition().roots.empty()) return apply(false);
  const auto host_work = [&] {
    return in_child([&] { return Value(digest_of_host_work(context, record)); }).text();
  };
  const auto try_apply = [&] {
    return static_cast<Trial>(
        in_child([&] { return Value(static_cast<int>(trial_of(context, id))); }).integer());
  };
  const std::string unchecked = "merge unchecked with stockade apply " + id;
  std::string checked;
  for (int round = 0; round <= kMostRounds; ++round) {
    const Trial trial = try_apply();
    if (trial == Trial::kNeedsNoCheck) return apply(true);
    if (trial == Trial::kCannotBeChecked)
      return without_verdict(
          ended,
          "the task's branch has moved and is not checked out, so its merge cannot be checked",
          unchecked);
    const std::string now = host_work();
    if (now == checked || now.empty()) return apply(!now.empty());
    if (round == kMostRounds) break;
    context.notify({"the host has moved, so the checks run again on the merged tree", "",
                    Notice::Show::kOnTerminal});
    if (std::optional<VerdictApply> failure = check_merged_tree(context, record, ended))
      return std::move(*failure);
    checked = now;
  }
  return without_verdict(ended, "the host kept changing while the merged tree was checked",
                         unchecked);
}

}  // namespace stockade::engine
