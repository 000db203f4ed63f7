#include "base/harness_run.h"

#include <gtest/gtest.h>

#include "base/json.h"

namespace stockade::test {
namespace {

TEST(StoredHarness, KeepsItsKeysAndTheirOrder) {
  const Value stored = parse_byte_json(R"({
    "name":"echo", "digest":"ab", "agent":{"command":["cat"]}, "acceptance":{"retries":1},
    "parts":[{"path":"notes","inside":"~/notes","writable":true}], "input":"work",
    "needs_approval":false, "asked_in_vain":["a host"], "sets_data_class":false,
    "sets_scenery":true, "is_new_input":true, "prints_output":false, "replays":false})");
  const HarnessRun run = HarnessRun::from(stored);
  EXPECT_TRUE(run.needs_approval_with_checks);
  EXPECT_EQ(to_byte_json(run.to_value()), to_byte_json(stored));
}

}  // namespace
}  // namespace stockade::test
