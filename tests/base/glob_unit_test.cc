#include "base/glob.h"

#include <fnmatch.h>
#include <gtest/gtest.h>

#include "policies/network/rule.h"

namespace stockade::test {
namespace {

TEST(Globs, TwoStarsMatchAnyNumberOfNames) {
  EXPECT_TRUE(matches_names({"a", "**", "z"}, {"a", "z"}));
  EXPECT_TRUE(matches_names({"a", "**", "z"}, {"a", "b", "c", "z"}));
  EXPECT_FALSE(matches_names({"a", "*", "z"}, {"a", "b", "c", "z"}));
  EXPECT_FALSE(matches_names({"b", "**"}, {"a", "b"}));
  EXPECT_FALSE(matches_names({"A"}, {"a"}));
  EXPECT_TRUE(matches_names({"A"}, {"a"}, FNM_CASEFOLD));
}

TEST(Globs, FinalStarsNeedANameInAFilePathButNotInAUrl) {
  EXPECT_FALSE(matches("src/**", "src"));
  EXPECT_TRUE(matches("src/**", "src/.a"));
  EXPECT_TRUE(matches("src/**", "src/a/b"));
  EXPECT_TRUE(policies::RequestPath("/src").surely_matches("/src/**"));
}

TEST(Globs, EscapedStarsInAUrlPatternStayWithinASegment) {
  EXPECT_TRUE(policies::RequestPath("/a/b").surely_matches("/a/%2A%2A"));
  EXPECT_FALSE(policies::RequestPath("/a/b/c").may_match("/a/%2A%2A"));
}

TEST(Globs, BracketsHoldAWholeCharacter) {
  EXPECT_TRUE(matches("**/caf[é]", "a/café"));
  EXPECT_FALSE(matches("caf[é]*", "cafè"));
  EXPECT_TRUE(matches(as_pattern("a/**/[b]?"), "a/**/[b]?"));
  EXPECT_FALSE(matches(as_pattern("a/**"), "a/b"));
}

}  // namespace
}  // namespace stockade::test
