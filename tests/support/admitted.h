#pragma once

#include <memory>

#include "tests/support/imaged.h"

namespace stockade::test {

// A launcher that has admitted ann and bob. Each has a home with a project in it, closed to others.
class Admitted : public Imaged {
 protected:
  static constexpr unsigned kAnn = kTestUser;
  static constexpr unsigned kBob = kTestUser + 1;
  static constexpr unsigned kStranger = kTestUser + 2;

  void SetUp() override;
  void TearDown() override;
  void start_launcher(const Words& flags = {});  // In place of any that is running.
  void stop_launcher(int signal);

  std::string home_of(unsigned user) const { return format("{}/{}", base_, user); }
  std::string store_of(unsigned user) const;
  // These run a script as the user, in the user's project, with `stockade` on the PATH.
  Launch launch_as(unsigned user, const std::string& script) const;
  Outcome try_as(unsigned user, const std::string& script) const;
  std::string as(unsigned user, const std::string& script) const;  // It must succeed.
  // Returns the id of an idle task.
  std::string idle(unsigned user, const std::string& flags = "") const;

  const std::string socket_ = base_ + "/launcher.sock";
  const std::string stores_ = base_ + "/launcher";
  std::unique_ptr<Child> launcher_;
};

}  // namespace stockade::test
