#include "engine/workspace/conflicts.h"

#include <algorithm>

#include "base/text.h"
#include "engine/workspace/review.h"

namespace stockade::engine {

Value to_value(const std::vector<Conflict>& conflicts) {
  Value listed = Value::Array{};
  for (const Conflict& conflict : conflicts) listed.push(conflict.to_value());
  return listed;
}

Error conflict_outcome(const std::vector<Conflict>& conflicts, bool are_marked) {
  std::string cure = "name the other paths, and take these with stockade cp to merge by hand";
  if (std::ranges::all_of(conflicts, &Conflict::can_be_marked))
    cure = "apply with --markers and resolve them, or name the other paths";
  if (are_marked)
    cure = "resolve any markers; where there are none, the task still has its version";
  for (const Conflict& conflict : conflicts) {
    if (!conflict.cure.empty()) cure = conflict.cure;
  }
  return Error(are_marked ? "the rest was applied" : "nothing was written", cure);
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
  std::vector<Conflict> conflicts;
  for (const Review::Item& item : review.items()) {
    const store::Baseline::Entry* known = review.baseline().find(review.host_path_of(item.change));
    if (item.is_chosen && item.group.empty() && known && known->is_conflict)
      conflicts.push_back({item.path, "changed on the host before the task was migrated"});
  }
  return conflicts;
}

}  // namespace stockade::engine
