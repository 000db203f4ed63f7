#pragma once

#include <cstdint>
#include <optional>

namespace stockade {

// How much of ended tasks is kept. An empty limit is no limit.
struct RetentionLimits {
  std::optional<int64_t> age_ms = int64_t{30} * 24 * 3600 * 1000;
  std::optional<uint64_t> bytes = uint64_t{10} << 30;
};

}  // namespace stockade
