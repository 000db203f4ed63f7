// The quick form of ./dev fuzz.

#include "base/format.h"
#include "base/text.h"
#include "tests/support/fixture.h"

namespace stockade::test {
namespace {

using Fuzzing = Scratch;

TEST_F(Fuzzing, EachParserSurvivesSeededDamageAndStillAcceptsSome) {
  host(format("python3 -B {}/tests/fuzz/seeds.py seeds; mkdir ../outside/draft", world().sources));
  const Outcome outcome = run({"--read", world().programs + "/tests/seeded-fuzz:/fuzz", "--copy",
                               "../outside/draft:/draft", "--audit", "basic"},
                              "/fuzz seeds 3000");
  ASSERT_EQ(outcome.code, 0) << outcome;
  const std::vector<std::string_view> lines = split(outcome.out, '\n');
  EXPECT_EQ(lines.size(), 20);
  for (const std::string_view line : lines)
    EXPECT_GT(parse_number<int>(split(line, ' ').at(1)), 100) << line;
}

}  // namespace

}  // namespace stockade::test
