// propose and proposals.

#include <array>
#include <map>
#include <random>

#include "base/json.h"
#include "base/text.h"
#include "base/value.h"
#include "tests/support/lab_fixture.h"

namespace stockade::test {
namespace {

class Proposing : public LabFixture {
 protected:
  Outcome propose(const Value& patch) const {
    write("patch.json", to_json(patch));
    return stockade({"propose", harness_, "--patch", "patch.json", "-q"});
  }
  Outcome propose(const std::string& path, const Value& value) const {
    return propose(Value::Array{Object{{"op", "replace"}, {"path", path}, {"value", value}}});
  }
  std::string contents() const { return host("cksum ../harness/*"); }
  static std::string id_of(const Outcome& outcome) {
    EXPECT_EQ(outcome.code, 0) << outcome;
    return std::string(trim(outcome.out));
  }
};

TEST_F(Proposing, ApplyingIsASeparateActAndCanBeReverted) {
  write(harness_ + "/policy.toml", "network.allow = ['example.org']");
  stockade({"approve", harness_, "--digest", digest()});
  const std::string before = contents();
  const std::string id = id_of(propose("/agent/instructions", "rate=1"));
  EXPECT_EQ(contents(), before);
  EXPECT_TRUE(contains(stockade({"proposals"}).out, id));
  EXPECT_TRUE(contains(stockade({"proposals", "show", id}).out, "- rate=0.5\n  + rate=1\n"));
  EXPECT_TRUE(said(stockade({"proposals", "revert", id}), 1, {"not applied"}));
  write_cases("cases", "case", 1);
  EXPECT_EQ(lab({"compare", harness_, id, "cases.jsonl"}).code, 0);

  EXPECT_TRUE(said(stockade({"proposals", "apply", id.substr(0, 6)}), 0, {"its own approval"}));
  EXPECT_TRUE(contains(host("cat ../harness/agent.toml"), "\"rate=1\" # Tuned."));
  EXPECT_EQ(report({"proposals", "show", id})["digest"].text(), digest());
  EXPECT_TRUE(said(lab({"run", harness_, "--input", "Go."}), 125, {"not approved"}));
  EXPECT_TRUE(said(stockade({"proposals", "apply", id}), 1, {"already"}));

  EXPECT_EQ(stockade({"proposals", "revert", id}).code, 0);
  EXPECT_EQ(contents(), before);
  EXPECT_EQ(report({"proposals"})["proposals"].items().at(0)["status"].text(), "reverted");
}

TEST_F(Proposing, AHarnessThatHasChangedSinceIsLeftAlone) {
  const std::string id = id_of(propose("/agent/instructions", "rate=1"));
  write(harness_ + "/new", "");
  EXPECT_TRUE(said(stockade({"proposals", "apply", id}), 1, {"changed since"}));
  host("rm ../harness/new; echo '# Only a comment.' >>../harness/agent.toml");
  EXPECT_EQ(stockade({"proposals", "apply", id}).code, 0);
  EXPECT_TRUE(contains(host("cat ../harness/agent.toml"), "# Only a comment."));
  stockade({"set", harness_, "agent.max_turns", "3"});
  EXPECT_TRUE(said(stockade({"proposals", "revert", id}), 1, {"changed since"}));
}

TEST_F(Proposing, TheResultIsJudgedAndNotTheWording) {
  const auto patch = [&](const char* text) { return propose(parse_json(text, "a patch")); };
  EXPECT_TRUE(said(propose("/agent/max_turns", 3), 1, {"agent.max_turns", "mutable"}));
  EXPECT_TRUE(said(
      patch(
          R"([{"op": "move", "from": "/acceptance/checks/0/matches", "path": "/agent/instructions"},
                             {"op": "add", "path": "/acceptance/checks/0/matches", "value": ""}])"),
      1, {"acceptance.checks", "always frozen"}));
  EXPECT_TRUE(said(propose("/policy/extends", Value::Array{"toolchains"}), 1, {"policy."}));
  EXPECT_TRUE(said(propose("/agent/max_turns", 20), 1, {"changes nothing"}));
  EXPECT_TRUE(said(patch(R"([{"op": "test", "path": "/agent/name", "value": "other"}])"), 1,
                   {"operation 1"}));
  EXPECT_TRUE(said(patch(R"({"op": "remove"})"), 1, {"a list"}));
  EXPECT_TRUE(report({"proposals"})["proposals"].items().empty());
  id_of(patch(
      R"([{"op": "add", "path": "/policy/network/allow/-", "value": "*"}, {"op": "remove", "path": "/policy/network"},
                  {"op": "replace", "path": "/agent", "value": {"name": "pupil", "provider": "local", "model": "small"}}])"));

  stockade({"set", harness_, "acceptance.mutable", R"(["agent", "policy"])", "acceptance.frozen",
            R"(["agent.settings.seed"])"});
  id_of(propose("/agent/settings/top_k", 3));
  EXPECT_TRUE(said(propose("/agent/settings", Object{{"seed", 1}}), 1,
                   {"agent.settings.seed", "acceptance.frozen"}));
  EXPECT_TRUE(
      said(propose("/policy/limits/time", "1m"), 1, {"policy.limits.time", "always frozen"}));
  EXPECT_TRUE(
      said(stockade({"add", harness_, "acceptance.frozen", "agent.modle"}), 1, {"agent.modle"}));
  host("sed -i s/settings.seed/settings.sede/ ../harness/acceptance.toml");
  EXPECT_TRUE(said(propose("/agent/max_turns", 3), 1, {"agent.settings.sede"}));
}

TEST_F(Proposing, InstructionsGoToTheirFileUnlessItIsAlsoSomethingElse) {
  write(harness_ + "/prompt.md", "old");
  stockade({"set", harness_, "agent",
            R"({"name": "n", "command": ["true"], "instructions_file": "prompt.md"})"});
  stockade({"proposals", "apply", id_of(propose("/agent/instructions", "new"))});
  EXPECT_EQ(host("cat ../harness/prompt.md"), "new");
  stockade({"set", harness_, "agent.command", R"(["sh", "prompt.md"])"});
  stockade({"proposals", "apply", id_of(propose("/agent/instructions", "echo right"))});
  EXPECT_EQ(host("cat ../harness/prompt.md"), "new");
  EXPECT_EQ(report({"validate", harness_})["agent"]["instructions"].text(), "echo right");
}

// All that must stay, by another route than the gate's.
std::string frozen_part(const Value& valid) {
  Value part = Value::Array{valid["policy"], valid["asks"]};
  for (const Value::Member& member : valid["acceptance"].members()) {
    if (member.key != "retries") part.push(member.value);
  }
  const Value& agent = valid["agent"];
  for (const std::string_view key : split("name provider model command input_schema output_schema "
                                          "shell_allow ask mcp services hooks guardrails redact",
                                          ' '))
    part.push(agent[key]);
  for (const auto& [name, tool] : agent["typed_tools"].members())
    part.push(
        Value::Array{name, tool["command"], tool["schema"], tool["fixed"], tool["effectful"]});
  part.push(agent["settings"]["seed"]);
  return to_json(part);
}

TEST_F(Proposing, NoAcceptedPatchChangesAFrozenValue) {
  define(harness_, "rate=1",
         "tools = ['shell']\nshell_allow = ['ls']\nsettings.seed = 1\n[typed_tools.t]\ndescription "
         "= 'T'\ncommand = ['sh', 'tool.txt']\n"
         "[[hooks]]\non = 'before_tool'\ncommand = 'true'");
  write(harness_ + "/tool.txt", "echo code");
  write(harness_ + "/policy.toml", "network.deny = ['a.test']\nlimits.time = '5m'");
  write(harness_ + "/acceptance.toml",
        "mutable = ['agent', 'policy', 'acceptance']\nfrozen = ['agent.model', "
        "'agent.settings.seed']\n[[checks]]\nmatches = 'right'");
  const std::vector<std::string_view> paths = split(
      "/agent /agent/instructions /agent/instructions /agent/instructions_file /agent/description "
      "/agent/model /agent/provider /agent/name "
      "/agent/max_turns /agent/max_context /agent/settings /agent/settings/seed "
      "/agent/settings/top_k /agent/settings/stop /agent/tools /agent/tools/- "
      "/agent/shell_allow /agent/shell_allow/0 /agent/skills /agent/command /agent/output_schema "
      "/agent/hooks/0 /agent/hooks/0/command "
      "/agent/typed_tools/t /agent/typed_tools/u /agent/typed_tools/t/description "
      "/agent/typed_tools/t/command/1 /policy /policy/extends /policy/data_class "
      "/policy/limits/time /policy/network/deny /policy/network/allow/- /acceptance/retries "
      "/acceptance/checks/0/matches /acceptance/checks/- "
      "/acceptance/frozen/0 /acceptance/mutable /acceptance/restore",
      ' ');
  const Value::Array values =
      parse_json(
          R"(["tool.txt", "public", "search", "openai", "a.test", 3, 7, [], {}, ["tool.txt"], ["strict"], {"matches": "."}])",
          "values")
          .items();
  const std::array ops = {"add", "replace", "replace", "remove", "copy", "move"};
  const std::string before = frozen_part(report({"validate", harness_}));
  const std::string files = contents();
  std::mt19937 random(3);
  std::map<bool, int> judged;
  for (int round = 0; round < 1500; ++round) {
    Value patch = Value::Array{};
    for (size_t count = 1 + (random() % 2); count > 0; --count) {
      patch.push(Object{{"op", ops[random() % ops.size()]},
                        {"path", paths[random() % paths.size()]},
                        {"from", paths[random() % paths.size()]},
                        {"value", values[random() % values.size()]}});
    }
    const Outcome outcome = propose(patch);
    ASSERT_LE(outcome.code, 1) << to_json(patch) << outcome;
    if (outcome.code == 0 || contains(outcome.err, " frozen")) ++judged[outcome.code == 0];
    if (outcome.code != 0) continue;
    ASSERT_EQ(stockade({"proposals", "apply", "last"}).code, 0) << to_json(patch);
    ASSERT_EQ(frozen_part(report({"validate", harness_})), before) << to_json(patch);
    ASSERT_EQ(host("cat ../harness/tool.txt"), "echo code");
    ASSERT_EQ(stockade({"proposals", "revert", "last"}).code, 0) << to_json(patch);
  }
  EXPECT_EQ(contents(), files);
  EXPECT_GT(judged[true], 40);
  EXPECT_GT(judged[false], 100);
}

TEST_F(Proposing, AModelWritesOneFromFailuresAndMeetsTheSameGate) {
  const Words by_model = {"propose", harness_, "--confinement", "auto"};
  define(harness_, "rate=0");
  write(harness_ + "/acceptance.toml",
        "[[checks]]\ncommand = 'echo hidden-test; grep right $STOCKADE_OUTPUT'\nfeedback = false\n"
        "[[checks]]\ncommand = 'echo open-hint; grep right $STOCKADE_OUTPUT'");
  EXPECT_TRUE(said(stockade(by_model), 125, {"stockade eval"}));
  write_cases("cases", "riddle", 8);
  lab({"eval", harness_, "cases.jsonl"});
  write("../outside/patches.json", R"([[{"op": "remove", "path": "/acceptance/checks/0"}]])");
  EXPECT_TRUE(said(stockade(by_model), 1, {"acceptance.checks"}));
  write(
      "../outside/patches.json",
      R"([[{"op": "copy", "from": "/acceptance/checks/0/command", "path": "/agent/instructions"}]])");
  EXPECT_TRUE(said(stockade(by_model), 1, {"only add, replace and remove"}));
  write("../outside/patches.json", R"(["rate=1"])");
  const std::string id = id_of(stockade(by_model));
  const std::string brief = asked("You improve");
  EXPECT_TRUE(contains(brief, "riddle 2") && contains(brief, "open-hint"));
  EXPECT_FALSE(contains(brief, "hidden-test"));
  EXPECT_EQ(lab({"compare", harness_, id}).result["comparison"]["only_b"].integer(), 8);
}

TEST_F(Proposing, FailuresGoOnlyToAProviderThatIsClearedForThem) {
  write_cases("cases", "riddle", 4);
  define(harness_, "rate=0");
  host(
      "sed 's/local]/open]\\ndata_classes = [\"public\"]/' ../state/config.toml >more; cat more "
      ">>../state/config.toml");
  lab({"eval", harness_, "cases.jsonl"});
  write("../outside/patches.json", R"(["rate=1"])");
  const Words by_model = {"propose", harness_, "--provider", "open", "--confinement", "auto"};
  EXPECT_TRUE(said(stockade(by_model), 125, {"internal"}));
  EXPECT_EQ(requests("You improve"), 0);
  lab({"eval", harness_, "cases.jsonl", "--data-class", "public"});
  id_of(stockade(by_model));
}

}  // namespace

}  // namespace stockade::test
