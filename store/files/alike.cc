#include "store/files/alike.h"

namespace stockade::store {

bool are_alike(const std::optional<Node>& one, const std::optional<Node>& other,
               const OpenNode& open_one, const OpenNode& open_other) {
  if (!one || !other) return !one && !other;
  if (((one->status.st_mode ^ other->status.st_mode) & (S_IFMT | 0777)) != 0) return false;
  if (one->is_link()) return View::link_target(*one) == View::link_target(*other);
  return !one->is_file() || (one->status.st_size == other->status.st_size &&
                             have_same_bytes(open_one(*one).get(), open_other(*other).get()));
}

}  // namespace stockade::store
