// JSON Patch, the TOML editor and the gate, on harnesses in memory.

#include <gtest/gtest.h>

#include <functional>
#include <string>

#include "base/error.h"
#include "base/json.h"
#include "lab/gate.h"
#include "lab/harness_editor.h"
#include "lab/patch.h"
#include "lab/proposer.h"
#include "policies/toml_editor.h"
#include "tests/support/fixture.h"

namespace stockade::lab {
namespace {

using test::contains;

Value json_value(std::string_view text) {
  return parse_json(text, "the test");
}

std::string edit_failure(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no failure";
}

Value replacement(const char* path, const Value& value) {
  return Value::Array{Object{{"op", "replace"}, {"path", path}, {"value", value}}};
}

policies::Harness small_harness(const std::string& acceptance) {
  return policies::Harness::from(
      Folder{{{"agent.toml",
               {"name = 'a'\nprovider = 'openai'\nmodel = 'm'\ninstructions_file = 'p.md'\n"}},
              {"p.md", {"Old."}},
              {"acceptance.toml", {acceptance + "\n[[checks]]\nmatches = 'x'\n"}}}},
      "h");
}

std::string gate_verdict(const policies::Harness& baseline, const char* path, const Value& value,
                         const std::vector<std::string>& levers = {}) {
  const policies::Harness changed = patched_harness(baseline.folder, replacement(path, value), "h");
  return edit_failure([&] { Gate(baseline, levers).admit(changed); });
}

TEST(JsonPatch, PathsMayBeDottedIndexedOrPointers) {
  EXPECT_EQ(steps_of("checks[0].name"), (Steps{"checks", "0", "name"}));
  EXPECT_EQ(steps_of("/a.b/c~1d/~01"), (Steps{"a.b", "c/d", "~1"}));
  EXPECT_EQ(pointer_to({"a.b", "c/d", "~1"}), "/a.b/c~1d/~01");
  const Value document = json_value(R"({"a": [{"b": 1}]})");
  EXPECT_EQ(value_at(document, steps_of("a.0.b"))->integer(), 1);
  EXPECT_EQ(value_at(document, steps_of("a.1.b")), nullptr);
}

TEST(JsonPatch, TablesAndListsOnTheWayAreMade) {
  const Value made = patched(json_value(R"({"policy": {}})"), json_value(R"([
      {"op": "replace", "path": "/policy/limits/time", "value": "1h"},
      {"op": "add", "path": "/policy/network/allow/-", "value": "a.test"}])"));
  EXPECT_EQ(to_json(made), R"({"policy":{"limits":{"time":"1h"},"network":{"allow":["a.test"]}}})");
}

TEST(JsonPatch, AFailureNamesItsOperation) {
  const auto failure = [](const char* patch) {
    return edit_failure([&] { patched(json_value(R"({"agent": {"a": 1}})"), json_value(patch)); });
  };
  EXPECT_TRUE(contains(failure(R"([{"op": "test", "path": "/agent/a", "value": 1},
                                   {"op": "remove", "path": "/agent/b"}])"),
                       "operation 2, remove /agent/b"));
  EXPECT_TRUE(contains(failure(R"([{"op": "add", "path": "/agent/a/b", "value": 1}])"),
                       "agent.a is no table or list"));
  EXPECT_TRUE(contains(failure(R"([{"op": "add"}])"), "needs an op and a path"));
}

TEST(TomlEditing, OnlyWhatChangesIsRewritten) {
  EXPECT_EQ(
      policies::rewritten_toml("# Top.\na = 'x'  # Kept.\nb = 1 # Two.\n\n[t]\nc = 0x10\n",
                               json_value(R"({"a": "x", "b": 2, "d": true, "t": {"c": 16}})"), "f"),
      "# Top.\na = 'x'  # Kept.\nb = 2 # Two.\nd = true\n\n[t]\nc = 0x10\n");
}

TEST(TomlEditing, ACommentOutlivesItsKeyAndStaysWithItsItem) {
  EXPECT_EQ(policies::rewritten_toml("a = '#' # Why.\nb = 1\n", json_value(R"({"b": 1})"), "f"),
            "# Why.\nb = 1\n");
  EXPECT_EQ(policies::rewritten_toml("l = [\n  1,  # One.\n  2,  # Two.\n]\n",
                                     json_value(R"({"l": [0, 1, 2]})"), "f"),
            "l = [\n  0,\n  1,  # One.\n  2,  # Two.\n]\n");
}

TEST(TomlEditing, ANullIsRefused) {
  EXPECT_EQ(
      edit_failure([] { policies::rewritten_toml("", json_value(R"({"a": {"b": null}})"), "f"); }),
      "f: a: b: TOML has no null");
}

TEST(GateRules, NewInstructionsGoToTheirFileAndCountAsOneChange) {
  const policies::Harness baseline = small_harness("");
  const policies::Harness changed =
      patched_harness(baseline.folder, replacement("/agent/instructions", "New."), "h");
  EXPECT_EQ(changed.folder.files.at("p.md").bytes, "New.");
  const std::vector<FieldChange> changes = Gate(baseline).admit(changed);
  ASSERT_EQ(changes.size(), 1U);
  EXPECT_EQ(changes[0].field, "agent.instructions");
  EXPECT_EQ(changes[0].before.text(), "Old.");
}

TEST(GateRules, AFieldMustBeTunableMutableNotFrozenAndALever) {
  const policies::Harness open = small_harness(
      "mutable = ['agent', 'policy', 'acceptance']\nfrozen = ['agent.settings.temperature']");
  EXPECT_EQ(gate_verdict(open, "/agent/max_turns", 3), "no failure");
  EXPECT_EQ(gate_verdict(open, "/policy/limits/time", "9h"), "policy.limits.time is always frozen");
  EXPECT_EQ(gate_verdict(open, "/acceptance/checks/0/matches", "."),
            "acceptance.checks is always frozen");
  EXPECT_TRUE(contains(gate_verdict(open, "/agent/settings/temperature", 1), "acceptance.frozen"));
  EXPECT_TRUE(contains(gate_verdict(open, "/agent/max_turns", 3, {"agent.model"}), "levers"));
  EXPECT_TRUE(contains(gate_verdict(small_harness(""), "/agent/max_turns", 3), "does not list it"));
  EXPECT_EQ(gate_verdict(open, "/agent/model", "m"), "the patch changes nothing");
}

TEST(GateRules, AMisspeltLeverIsRefused) {
  const policies::Harness harness = small_harness("");
  EXPECT_TRUE(contains(edit_failure([&] { const Gate gate(harness, {"agent.modle"}); }),
                       "levers: there is no field"));
}

TEST(GateRules, AModelsPatchMayNotCopyOrTest) {
  for (const char* patch :
       {R"([{"op": "copy", "from": "/acceptance/checks", "path": "/agent/instructions"}])",
        R"([{"op": "test", "path": "/agent/name", "value": "a"}])",
        R"([{"op": "remove", "path": "/acceptance/checks/0"}])"})
    EXPECT_THROW(Proposer::check_reads_nothing(json_value(patch)), Error) << patch;
  EXPECT_NO_THROW(Proposer::check_reads_nothing(replacement("/acceptance/retries", 1)));
}

}  // namespace
}  // namespace stockade::lab
