#include <gtest/gtest.h>
#include <unistd.h>

#include <set>
#include <string>

#include "base/json.h"
#include "base/os/tree.h"
#include "engine/git/ignore_rules.h"
#include "engine/scratch_directory.h"
#include "engine/workspace/apply.h"
#include "engine/workspace/protection.h"

namespace stockade::test {
namespace {

TEST(IgnoreRules, ANameMatchesAtAnyDepthUnlessItHasASlash) {
  const engine::IgnoreRules rules("*.o\n/top\ndocs/out\n");
  EXPECT_EQ(rules.ignores("a/b/c.o", false), true);
  EXPECT_EQ(rules.ignores("top", false), true);
  EXPECT_EQ(rules.ignores("a/top", false), std::nullopt);
  EXPECT_EQ(rules.ignores("docs/out", true), true);
  EXPECT_EQ(rules.ignores("a/docs/out", true), std::nullopt);
}

TEST(IgnoreRules, TheLastMatchingRuleWins) {
  const engine::IgnoreRules rules("*.log\n!keep*.log\nkeep-not.log\nbuild/\n");
  EXPECT_EQ(rules.ignores("keep.log", false), false);
  EXPECT_EQ(rules.ignores("keep-not.log", false), true);
  EXPECT_EQ(rules.ignores("build", true), true);
  EXPECT_EQ(rules.ignores("build", false), std::nullopt);
}

TEST(IgnoreRules, CommentsAndLineEndsAreNoPartOfAPattern) {
  const engine::IgnoreRules rules("\xef\xbb\xbfone\r\n#two\nthree  \n");
  EXPECT_EQ(rules.ignores("one", false), true);
  EXPECT_EQ(rules.ignores("#two", false), std::nullopt);
  EXPECT_EQ(rules.ignores("three", false), true);
}

class ProtectedPaths : public testing::Test {
 protected:
  engine::Protection protection() const { return {workspace_.path(), patterns_, changed_, host_}; }

  const engine::ScratchDirectory workspace_{engine::Context{.caller = Caller::of_this_process()}};
  const engine::PresentState host_{nullptr};
  std::set<std::string> patterns_;
  std::set<std::string> changed_;
};

TEST_F(ProtectedPaths, KnownNamesAndThePolicysPatternsAreProtected) {
  patterns_ = {"ci/*.yml"};
  EXPECT_TRUE(protection().covers("a/b/.VSCode", true));
  EXPECT_TRUE(protection().covers("ci/deploy.yml", false));
  EXPECT_FALSE(protection().covers("ci/notes.txt", false));
}

TEST_F(ProtectedPaths, OnlyARepositorysDataMayBeWritten) {
  for (const char* path : {".git/HEAD", ".git/objects/ab/cd", ".git/modules/m/refs/heads/main"})
    EXPECT_FALSE(protection().covers(path, false)) << path;
  for (const char* path : {".git", ".git/config", ".git/hooks/pre-commit", ".git/unknown",
                           ".git/objects/info/alternates", "inner/.git/modules/m/config"})
    EXPECT_TRUE(protection().covers(path, false)) << path;
}

TEST_F(ProtectedPaths, AConfigIsProtectedBesideAHead) {
  EXPECT_FALSE(protection().covers("bare/config", false));
  changed_ = {"bare/HEAD"};
  EXPECT_TRUE(protection().covers("bare/config", false));
}

TEST_F(ProtectedPaths, TheTargetOfADanglingHookIsProtected) {
  const std::string hooks = workspace_.path() + "/.git/hooks";
  make_directories(hooks, 0700);
  ASSERT_EQ(symlink("../../tools/lint", (hooks + "/pre-commit").c_str()), 0);
  EXPECT_TRUE(protection().covers("tools/lint", false));
  EXPECT_TRUE(protection().covers("tools", false));  // A link in place of the directory.
  EXPECT_FALSE(protection().covers("tools", true));
  EXPECT_FALSE(protection().covers("tools/other", false));
}

TEST(ChangeList, TheSummaryCountsGitsDataAsOneLine) {
  const engine::ChangeList list{{{"a\nb", "added"},
                                 {"run", "modified", "", false, {{0644, 0600}}},
                                 {".git/HEAD", "modified", ".git"},
                                 {".git/index", "modified", ".git"}},
                                {{"build", engine::Hold::kIgnored, 3}}};
  EXPECT_EQ(summary_of(list),
            "added     a\\x0ab\n"
            "modified  run (mode 644 to 600)\n"
            "git       .git (2 changes to its files)\n"
            "ignored   build (3 changes; written only with --ignored)\n");
}

TEST(ChangeList, ConflictsAreDataAndCanBecomeOneError) {
  const engine::ApplyResult result{.conflicts = {{"a", "changed"}}, .changes = {{{"a", "added"}}}};
  EXPECT_EQ(to_json(result.to_value()),
            R"({"applied":false,"conflicts":[{"path":"a","reason":"changed"}],)"
            R"("changes":[{"path":"a","change":"added"}],"held_back":[],"commits":[],"refs":[]})");
  const Error error = conflict_error(result.conflicts);
  EXPECT_EQ(error.kind(), ErrorKind::kConflict);
  EXPECT_STREQ(error.what(), "conflict: a: changed; nothing was written");
}

}  // namespace
}  // namespace stockade::test
