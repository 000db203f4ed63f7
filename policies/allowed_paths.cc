#include "policies/allowed_paths.h"

#include <algorithm>

#include "base/path.h"

namespace stockade::policies {

bool AllowedPaths::holds(const std::string& real_path, bool to_write) const {
  const auto holds_it = [&](const std::string& root) {
    return path_within(real_path, root).has_value();
  };
  return std::ranges::any_of(writable, holds_it) ||
         (!to_write && std::ranges::any_of(readable, holds_it));
}

}  // namespace stockade::policies
