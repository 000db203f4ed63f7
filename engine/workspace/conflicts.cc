#include "engine/workspace/conflicts.h"

#include "base/text.h"
#include "store/files/baseline.h"

namespace stockade::engine {

Error conflict_outcome(bool are_marked) {
  if (are_marked)
    return Error("the rest was applied",
                 "resolve the markers; a file that cannot have any is still in the task");
  return Error("nothing was written",
               "apply with --markers, or name the other paths and take these with stockade cp");
}

Error conflict_error(const std::vector<Conflict>& conflicts, bool are_marked) {
  constexpr size_t kLongest = 16 << 10;
  std::string cause;
  for (const Conflict& conflict : conflicts) {
    if (cause.size() < kLongest) cause += printable(conflict.text()) + "; ";
  }
  const Error outcome = conflict_outcome(are_marked);
  return {ErrorKind::kConflict, cause + outcome.what(), outcome.cure()};
}

std::vector<Conflict> lasting_conflicts(const Review& review) {
  const store::Baseline baseline(review.layers(), *review.context().broker);
  std::vector<Conflict> conflicts;
  for (const Review::Item& item : review.items()) {
    const store::Baseline::Entry* known = baseline.find(review.host_path_of(item.change));
    if (item.is_chosen && item.group.empty() && known && known->is_conflict)
      conflicts.push_back({item.path, "changed on the host before the task was migrated"});
  }
  return conflicts;
}

}  // namespace stockade::engine
