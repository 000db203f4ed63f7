#pragma once

#include <string_view>

namespace stockade::policies {

// Returns whether a file of a harness's folder is shown only to the checks, and not to the agent.
inline bool is_for_checks(std::string_view path) {
  return path == "acceptance.toml" || path.starts_with("checks/");
}

}  // namespace stockade::policies
