#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/hidden_paths.h"
#include "policies/policy.h"
#include "supervisor/files/grants.h"

namespace stockade::supervisor {

// Patterns are matched, and credential files are sought, before the base is copied. This judges
// what the host makes or changes in between, so that such a file is not copied either.
class LateHider {
 public:
  // Make it before the patterns of `policy` are matched against the host.
  LateHider(const policies::FilePolicy& policy, const Grants& grants, const Caller& caller);

  int64_t searched_at() const { return searched_at_; }  // When the first search began.
  bool may_hide_in(const Grant& grant) const;
  // `path` is relative to the grant. `is_recent` is as in Source. Call it with the caller's ids.
  bool hides(const Grant& grant, const std::string& path, bool is_recent);
  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  bool is_searched_for_credentials(const Grant& grant) const;
  bool is_exposed(std::string path) const;

  const Grants& grants_;
  Caller caller_;
  int64_t searched_at_;
  bool hides_credentials_;
  // These two are absolute. Only the patterns that can match in a frozen grant are kept.
  std::vector<std::string> hide_;
  std::vector<std::string> expose_;
  std::vector<std::string> warnings_;
};

}  // namespace stockade::supervisor
