#pragma once

#include <string>
#include <vector>

namespace stockade::policies {

// The caller that a service's own user is. Nothing bounds it.
inline constexpr const char* kOperatorName = "operator";

// The host's paths beneath which a service's caller may have grants.
struct AllowedPaths {
  std::vector<std::string> readable;
  std::vector<std::string> writable;

  bool holds(const std::string& real_path, bool to_write) const;
};

}  // namespace stockade::policies
