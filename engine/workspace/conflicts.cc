#include "engine/workspace/conflicts.h"

#include <algorithm>

#include "base/text.h"
#include "engine/workspace/protection.h"
#include "store/files/baseline.h"

namespace stockade::engine {

Error conflict_outcome(const std::vector<Conflict>& conflicts, bool are_marked) {
  if (are_marked)
    return Error("the rest was applied",
                 "resolve any markers; where there are none, the task still has its version");
  const auto is_in_git = [](const Conflict& conflict) {
    return !Protection::repository_of_data(conflict.path).empty();
  };
  const char* cure = "name the other paths, and take these with stockade cp to merge by hand";
  if (std::ranges::all_of(conflicts, &Conflict::can_be_marked))
    cure = "apply with --markers and resolve them, or name the other paths";
  if (std::ranges::any_of(conflicts, is_in_git))
    cure = "take the task's commits with --branch NAME, and merge that with git";
  return Error("nothing was written", cure);
}

Error conflict_error(const std::vector<Conflict>& conflicts, bool are_marked) {
  constexpr size_t kLongest = 16 << 10;
  std::string cause;
  for (const Conflict& conflict : conflicts) {
    if (cause.size() < kLongest) cause += printable(conflict.text()) + "; ";
  }
  const Error outcome = conflict_outcome(conflicts, are_marked);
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
