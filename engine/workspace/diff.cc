#include "engine/workspace/diff.h"

#include "engine/tasks/tasks.h"
#include "engine/workspace/patch.h"

namespace stockade::engine {

void notify_if_uncopied(const Review& review) {
  if (!review.definition().roots.empty()) return;
  review.context().notify(
      {.text = "this task had no copy of a workspace, so it has no changes to list",
       .show = Notice::Show::kUnlessQuiet});
}

ChangeList list_changes(const Context& context, const DiffRequest& request) {
  const Review review(context, Tasks(context).find_with_turn(request.task, Intent::kRead),
                      request.selection);
  notify_if_uncopied(review);
  return ChangeList::of(review);
}

PatchResult make_patch(const Context& context, const DiffRequest& request) {
  const Review review(context, Tasks(context).find_with_turn(request.task, Intent::kRead),
                      request.selection);
  notify_if_uncopied(review);
  PatchResult result{.conflicts = compare_with_host(review, Purpose::kPatch).conflicts,
                     .held_back = review.held_back()};
  if (result.conflicts.empty()) result.patch = patch_of(review);
  return result;
}

}  // namespace stockade::engine
