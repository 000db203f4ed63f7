// Random work on layers, beside a model made of `cp -a` copies. The program is in tests/model.
// ./dev model sets $SEEDS, $STEPS and $SHRINK.

#include "base/os/caller.h"
#include "tests/support/fixture.h"

namespace stockade::test {
namespace {

using LayerModel = Scratch;

TEST_F(LayerModel, RandomEditsForksCheckpointsKillsAndGcMatchPlainCopies) {
  const auto setting = [](const char* name, const char* usual) {
    const std::string value = environment_variable(name);
    return value.empty() ? usual : value;
  };
  // Six seeds in a row make each kind of deep stack. The two passes share them out.
  const Outcome outcome = try_host(format(
      "python3 -B {}/tests/model/layers.py {} {} {} {} {}", world().sources, world().stockade(),
      outside_, setting("STEPS", "20"), setting("SEEDS", world().is_root ? "2 4 6" : "1 3 5"),
      environment_variable("SHRINK").empty() ? "" : "--shrink"));
  EXPECT_EQ(outcome.code, 0) << outcome.all();
  EXPECT_TRUE(contains(outcome.out, " matched: "));
}

}  // namespace
}  // namespace stockade::test
