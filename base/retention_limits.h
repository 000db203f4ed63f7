#pragma once

#include <cstdint>
#include <optional>

namespace stockade {

// How long ended tasks are kept, and how much room they may take in all. A limit without a value
// does not apply.
struct RetentionLimits {
  std::optional<int64_t> age_ms = int64_t{30} * 24 * 3600 * 1000;
  std::optional<uint64_t> bytes = uint64_t{10} << 30;
};

}  // namespace stockade
