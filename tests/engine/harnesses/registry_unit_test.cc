#include "engine/harnesses/registry.h"

#include <gtest/gtest.h>

#include <string>

#include "engine/harnesses/approvals.h"
#include "engine/harnesses/starter.h"
#include "engine/scratch_directory.h"

namespace stockade::test {
namespace {

class HarnessRegistry : public testing::Test {
 protected:
  HarnessRegistry() {
    context_.caller.directory = directory_.path();
    context_.home = {directory_.path() + "/state", directory_.path() + "/config"};
    engine::init_harness(context_, {.folder = "fixer"});
  }

  // Edits the harness, so that it has a new digest, and approves it. Returns the digest.
  std::string approve(const engine::Context& context, const std::string& note) const {
    const std::string path = directory_.path() + "/fixer";
    create_file(AT_FDCWD, path + "/" + note, note, 0600);
    const engine::ApprovalCandidate candidate = engine::prepare_approval(context, path);
    return engine::approve_harness(context, candidate, "tester")["digest"].text();
  }

  engine::Context context_{.caller = Caller::of_this_process()};
  const engine::ScratchDirectory directory_{context_};
};

TEST_F(HarnessRegistry, InitOverwritesNothing) {
  EXPECT_THROW(engine::init_harness(context_, {.folder = "fixer"}), Error);
}

TEST_F(HarnessRegistry, WithdrawingTheNewestApprovalRevivesNoOlderOne) {
  const std::string older = approve(context_, "one");
  const std::string newer = approve(context_, "two");
  const engine::Registry registry(context_);
  EXPECT_EQ(registry.current().at("fixer"), newer);
  EXPECT_EQ(registry.open(older).digest, older);

  EXPECT_TRUE(engine::withdraw_approvals(context_, newer.substr(0, 3)).digests.empty());
  EXPECT_EQ(engine::withdraw_approvals(context_, newer.substr(0, 12)).digests, std::vector{newer});
  EXPECT_FALSE(engine::is_approved(context_, newer));
  EXPECT_TRUE(engine::is_approved(context_, older));
  EXPECT_TRUE(registry.current().empty());
}

TEST_F(HarnessRegistry, AServiceCallersApprovalDoesNotCountForTheOperator) {
  engine::Context bounded = context_;
  bounded.secret_reader = context_.caller;
  const std::string callers = approve(bounded, "one");
  EXPECT_TRUE(engine::is_approved(bounded, callers));
  EXPECT_FALSE(engine::is_approved(context_, callers));
  EXPECT_TRUE(engine::is_approved(bounded, approve(context_, "two")));
}

}  // namespace
}  // namespace stockade::test
