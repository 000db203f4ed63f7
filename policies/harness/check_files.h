#pragma once

#include <string_view>

namespace stockade::policies {

// Whether only the checks may see this file of a harness's folder.
inline bool is_for_checks(std::string_view path) {
  return path == "acceptance.toml" || path.starts_with("checks/");
}

}  // namespace stockade::policies
