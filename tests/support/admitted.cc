#include "tests/support/admitted.h"

#include <csignal>

#include "base/text.h"

namespace stockade::test {

void Admitted::SetUp() {
  Imaged::SetUp();
  for (const unsigned user : {kAnn, kBob, kStranger})
    host(format("mkdir -p {0}/project; chmod 700 {0}; chown -R {1}:{1} {0}", home_of(user), user));
  start_launcher();
}

void Admitted::TearDown() {
  if (!launcher_) start_launcher();
  for (const unsigned user : {kAnn, kBob})
    try_as(user, "stockade ps --json | jq -r '.tasks[].id' | xargs -r stockade cancel --grace 0");
  EXPECT_TRUE(
      eventually([&] { return host(format("find {} -path '*/live/*'", stores_)).empty(); }));
  stop_launcher(SIGTERM);
  Imaged::TearDown();
}

void Admitted::start_launcher(const Words& flags) {
  if (launcher_) stop_launcher(SIGTERM);
  launcher_ = std::make_unique<Child>(launch(
      Words{world().stockade(), "launcher", "--json", "--socket", socket_, "--state", stores_} +
      flags + Words{"--user", std::to_string(kAnn), std::to_string(kBob)}));
  launcher_->await_output("socket");
}

void Admitted::stop_launcher(int signal) {
  launcher_->kill(signal);
  EXPECT_EQ(launcher_->finish().code, signal == SIGKILL ? 128 + SIGKILL : 0);
  launcher_.reset();
}

std::string Admitted::store_of(unsigned user) const {
  const std::string name =
      read_file(AT_FDCWD, home_of(user) + "/.local/state/stockade/launcher-store");
  return format("{}/{}/stores/{}", stores_, user, trim(name));
}

Launch Admitted::launch_as(unsigned user, const std::string& script) const {
  const std::string id = std::to_string(user);
  return {{"setpriv", "--reuid", id, "--regid", id, "--clear-groups", "sh", "-ec", script},
          {format("PATH={}:/usr/bin:/bin", world().programs), "HOME=" + home_of(user),
           "STOCKADE_LAUNCHER=" + socket_, format("GIT={}", kGit)},
          home_of(user) + "/project"};
}

Outcome Admitted::try_as(unsigned user, const std::string& script) const {
  return Child(launch_as(user, script)).finish();
}

std::string Admitted::as(unsigned user, const std::string& script) const {
  const Outcome outcome = try_as(user, script);
  if (outcome.code != 0) throw Error(format("{} failed: {}", script, outcome.all()));
  return outcome.out;
}

std::string Admitted::idle(unsigned user, const std::string& flags) const {
  return std::string(trim(as(user, "stockade run --detach " + flags)));
}

}  // namespace stockade::test
