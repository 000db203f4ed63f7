#pragma once

#include "tests/support/served.h"

namespace stockade::test {

// A service under root, with the callers ann, who owns the workspace, and bob. Its state directory
// is closed to both of their users.
class Confined : public Served {
 protected:
  static constexpr unsigned kBobsUser = kTestUser + 1;

  void SetUp() override;

  // Each is ann's. `more` is further members of the request.
  std::string started(const std::string& more = "") const;  // Idle, in the workspace.
  std::string ended(const std::string& script, const std::string& more = "") const;
  Reply on(const std::string& id, const std::string& request, const std::string& body = "") const;

  // Waits until there is just one worker but those `known`, and returns it.
  pid_t new_worker(const std::vector<pid_t>& known = {}) const;

  Words ann_;
  Words bob_;
};

}  // namespace stockade::test
