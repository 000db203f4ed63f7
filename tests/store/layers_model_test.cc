// Random work on layers, beside a model made of `cp -a` copies. The program is in tests/model.
// ./dev model sets $SEEDS, $STEPS and $SHRINK.

#include "base/os/caller.h"
#include "tests/support/fixture.h"

namespace stockade::test {
namespace {

using LayerModel = Scratch;

TEST_F(LayerModel, RandomEditsForksCheckpointsKillsAndGcMatchPlainCopies) {
  const std::string seeds = environment_variable("SEEDS");
  const std::string steps = environment_variable("STEPS");
  // Any six seeds in a row make each kind of deep stack.
  const Outcome outcome = try_host(format(
      "python3 -B {}/tests/model/layers.py {} {} {} {} {}", world().sources, world().stockade(),
      outside_, steps.empty() ? "20" : steps, seeds.empty() ? "1-6" : seeds,
      environment_variable("SHRINK").empty() ? "" : "--shrink"));
  EXPECT_EQ(outcome.code, 0) << outcome.all();
  EXPECT_TRUE(contains(outcome.out, " matched: "));
}

}  // namespace
}  // namespace stockade::test
