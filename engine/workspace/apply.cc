#include "engine/workspace/apply.h"

#include <sys/file.h>

#include "engine/tasks/checkpoint.h"
#include "engine/tasks/tasks.h"
#include "engine/workspace/branch.h"
#include "engine/workspace/diff.h"
#include "engine/workspace/transaction.h"

namespace stockade::engine {
namespace {

// Returns the lock that keeps the task from being resumed or removed.
Fd hold_for_apply(const Context& context, const store::TaskRecord& record) {
  Fd held = Tasks(context).hold_ended(record, LOCK_SH);
  if (record.definition().has_image_folder())
    throw Error("the workspace is a folder of an image, and not on the host",
                "use stockade diff --patch, or stockade image commit");
  return held;
}

// A branch's commits may name LFS objects and submodules' commits, which no fetch brings.
void apply_objects_of_branch(const Review& review, const store::TaskRecord& record,
                             AccessCopier& copier) {
  Selection objects;
  for (const Review::Item& item : review.items()) {
    const bool is_named_by_commits = item.path.find("/lfs/objects/") != std::string::npos ||
                                     (item.path.starts_with(".git/modules/") &&
                                      item.path.find("/objects/") != std::string::npos &&
                                      item.path.find("/refs/") == std::string::npos);
    if (is_named_by_commits && item.path.starts_with(".git/") && item.is_chosen &&
        !item.change.found.exists() && item.change.wanted.type == store::Content::Type::kFile)
      objects.paths.push_back(item.path);
  }
  if (objects.paths.empty()) return;
  const Review of_objects(review.context(), record, objects, {.is_for_apply = true});
  const ApplyPlan plan = apply_to_host(of_objects, Merging::kNever, record, copier);
  if (!plan.conflicts.empty()) throw conflict_error(plan.conflicts).at("the branch lacks objects");
}

template <typename Request, typename Result>
Result apply_turn(const Context& context, const store::TaskRecord& turn, Request request,
                  Result (*apply)(const Context&, const Request&)) {
  Result result{};
  apply_through_checkpoint(context, turn, [&](const std::string& id) {
    request.task = id;
    result = apply(context, request);
  });
  return result;
}

}  // namespace

Value ApplyResult::to_value() const {
  Value listed = Value::Array{};
  for (const Conflict& conflict : conflicts) listed.push(conflict.to_value());
  Object members = changes.to_value().members();
  members.insert(members.begin(), {{"applied", is_applied}, {"conflicts", std::move(listed)}});
  if (!merged.empty()) members.push_back({"merged", Value::list(merged)});
  if (!left.empty()) members.push_back({"left", Value::list(left)});
  return members;
}

ApplyResult apply_changes(const Context& context, const ApplyRequest& request) {
  const store::TaskRecord record = Tasks(context).find_with_turn(request.task);
  if (record.turn()) return apply_turn(context, record, request, apply_changes);
  const Fd held = hold_for_apply(context, record);
  AccessCopier copier(record.definition().caller);
  const Review review(context, record, request.selection, {.is_for_apply = true});
  notify_if_uncopied(review);
  Merging merging = request.with_markers ? Merging::kMarkers : Merging::kClean;
  if (request.keeps_verdict && review.is_verified()) merging = Merging::kNever;
  const ApplyPlan plan = request.is_dry_run ? plan_apply(review, merging)
                                            : apply_to_host(review, merging, record, copier);
  ApplyResult result{plan.conflicts.empty() && !request.is_dry_run, plan.conflicts,
                     ChangeList::of(review), review.is_verified()};
  result.left = plan.left;
  std::set<std::string> unwritten(plan.left.begin(), plan.left.end());
  result.conflicts.insert(result.conflicts.end(), plan.marked.begin(), plan.marked.end());
  for (const auto& [path, merge] : plan.merges) {
    if (merge.write && merge.write->after.exists() && merge.conflict.empty())
      result.merged.push_back(review.path_of(review.change_at(path)));
    if (merge.from && !merge.is_taken && result.is_applied)
      unwritten.insert(review.path_of(review.change_at(path)));
  }
  std::erase_if(result.changes.changes,
                [&](const ChangeList::Entry& change) { return unwritten.contains(change.path); });
  return result;
}

BranchResult apply_as_branch(const Context& context, const BranchRequest& request) {
  const store::TaskRecord record = Tasks(context).find_with_turn(request.task);
  if (record.turn()) return apply_turn(context, record, request, apply_as_branch);
  const Fd held = hold_for_apply(context, record);
  AccessCopier copier(record.definition().caller);
  const Review review(context, record, {}, {.is_for_apply = true});
  notify_if_uncopied(review);
  const bool has_commits = take_commits(review, request.branch, request.is_dry_run);
  const bool is_applied = has_commits && !request.is_dry_run;
  if (is_applied)
    record.record_after_seal(store::SigningKey(context.home.state), "apply",
                             {{"caller", context.caller.uid}, {"branch", request.branch}});
  if (is_applied) apply_objects_of_branch(review, record, copier);
  return {request.branch, has_commits, is_applied};
}

}  // namespace stockade::engine
