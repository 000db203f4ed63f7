#pragma once

#include <string>
#include <vector>

namespace stockade::policies {

// The caller name of the user who runs the service. No allowance limits this caller.
inline constexpr const char* kOperatorName = "operator";

// The host directories within which a caller of the service may be granted paths.
struct AllowedPaths {
  std::vector<std::string> readable;
  std::vector<std::string> writable;

  // Returns whether a path without links may be granted. A writable path is readable too.
  bool holds(const std::string& real_path, bool to_write) const;
};

}  // namespace stockade::policies
