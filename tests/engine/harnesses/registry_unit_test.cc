#include "engine/harnesses/registry.h"

#include <gtest/gtest.h>

#include <optional>
#include <string>

#include "engine/harnesses/approvals.h"
#include "engine/harnesses/comparison.h"
#include "engine/harnesses/drafts.h"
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

  // Returns the kind of error that writing the draft gives, if any.
  std::optional<ErrorKind> refusal_of(const engine::WriteDraftRequest& request) const try {
    engine::write_draft(context_, request);
    return std::nullopt;
  } catch (const Error& error) {
    return error.kind();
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
  bounded.service_user = context_.caller;
  const std::string callers = approve(bounded, "one");
  EXPECT_TRUE(engine::is_approved(bounded, callers));
  EXPECT_FALSE(engine::is_approved(context_, callers));
  EXPECT_TRUE(engine::is_approved(bounded, approve(context_, "two")));
}

TEST_F(HarnessRegistry, ADraftIsReplacedOnlyFromItsLatestVersion) {
  EXPECT_EQ(refusal_of({{"new", 0, "ann", {{"a", "first"}}}}), std::nullopt);
  EXPECT_EQ(refusal_of({{"new", 0, "ann", {{"a", "stale"}}}}), ErrorKind::kConflict);
  const engine::Draft kept = engine::find_draft(context_, "new").value();
  EXPECT_EQ(kept.folder().files.at("a").bytes, "first");
  EXPECT_EQ(engine::write_draft(context_, {kept}).version, 2);
}

TEST_F(HarnessRegistry, ANameBelongsToTheAuthorOfItsDraftOrElseOfItsRevisions) {
  approve(context_, "one");
  EXPECT_EQ(refusal_of({{"fixer", 0, "ann"}}), ErrorKind::kForbidden);
  EXPECT_EQ(refusal_of({{"fixer", 0, "tester"}}), std::nullopt);
  EXPECT_EQ(refusal_of({{"fixer", 1, "ann"}}), ErrorKind::kForbidden);
  EXPECT_EQ(refusal_of({.draft = {"fixer", 1, "ann"}, .may_take_any_name = true}), std::nullopt);
  EXPECT_EQ(refusal_of({{"fixer", 2, "tester"}}), ErrorKind::kForbidden);
}

TEST_F(HarnessRegistry, ADraftsPathsMustFitOneFolder) {
  for (const char* path : {"", "/b", "../b", "b//c", "a/b"})
    EXPECT_EQ(refusal_of({{"new", 0, "ann", {{"a", ""}, {path, ""}}}}), ErrorKind::kInvalid)
        << path;
  EXPECT_TRUE(engine::list_drafts(context_).empty());
  EXPECT_EQ(refusal_of({{"new", 0, "ann", {{"a", ""}, {"b/c", ""}}}}), std::nullopt);
  EXPECT_EQ(engine::list_drafts(context_).size(), 1U);
}

TEST_F(HarnessRegistry, AComparisonHoldsOnlyWhatDiffers) {
  policies::Harness before = engine::read_harness(directory_.path() + "/fixer", context_.caller);
  before.policy.providers.insert("asked-before");
  policies::Harness after = before;
  after.policy.providers.insert("asked-now");
  before.folder.files = {{"gone", {"x"}}, {"mode", {"x"}}, {"same", {"x"}}, {"text", {"x"}}};
  after.folder.files = {{"mode", {"x", true}}, {"new", {"x"}}, {"same", {"x"}}, {"text", {"y"}}};

  const engine::RevisionComparison found = engine::compare_revisions(context_, before, after);
  EXPECT_EQ(found.files.size(), 4U);
  EXPECT_FALSE(found.files.contains("same"));
  EXPECT_FALSE(found.files.at("gone").after);
  EXPECT_FALSE(found.files.at("new").before);
  ASSERT_EQ(found.new_asks.size(), 1U);
  EXPECT_NE(found.new_asks[0].find("asked-now"), std::string::npos);
  EXPECT_TRUE(engine::compare_revisions(context_, std::nullopt, after).files.contains("same"));
}

}  // namespace
}  // namespace stockade::test
