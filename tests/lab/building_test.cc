// schema, catalog, set, add, remove and init --describe.

#include <fcntl.h>

#include <random>
#include <set>

#include "base/format.h"
#include "base/json.h"
#include "base/os/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "base/value.h"
#include "policies/harness/schema.h"
#include "policies/syntax.h"
#include "tests/support/harness_fixture.h"
#include "tests/support/lab_fixture.h"

namespace stockade::test {
namespace {

using Building = LabFixture;
using Describing = HarnessFixture;

constexpr const char* kAgent = R"(# The work.
name = 'pupil'   # Its name.
provider = "local"
model = "small"
tools = [ # Few.
  "shell",  # For make.
  # Reading is harmless.
  "read_file",
]
settings.temperature = 0.5 # Warm.

# A tool.
[typed_tools.greet]
description = "Says # hello = [."
command = ["echo", "hello"]
)";

constexpr const char* kAcceptance = R"(retries = 1

# The first.
[[checks]]
matches = 'a' # One.

# The second.
[[checks]] # Two.
matches = 'b'
)";

TEST_F(Building, EditsKeepCommentsAndLayout) {
  write(harness_ + "/agent.toml", kAgent);
  write(harness_ + "/acceptance.toml", kAcceptance);
  for (const Words& edit :
       {Words{"set", "agent.max_turns", "9", "agent.name", "other"},
        Words{"set", "/agent/settings/seed", "7"},
        Words{"set", "agent.instructions", "Line \"one\".\nLine two."},
        Words{"add", "agent.tools", "search"}, Words{"add", "agent.tools", "search"},
        Words{"remove", "agent.tools", "shell"}, Words{"add", "policy.network.deny", "example.org"},
        Words{"remove", "acceptance.checks[0]"},
        Words{"add", "acceptance.checks", R"({"command": "true"})"},
        Words{"add", "acceptance.mutable", "agent.model"}}) {
    const Outcome outcome =
        stockade(Words{edit[0], harness_} + Words(edit.begin() + 1, edit.end()));
    EXPECT_TRUE(printed(outcome, digest() + "\n"));
  }
  EXPECT_EQ(host("cat ../harness/agent.toml"), R"(# The work.
name = "other"   # Its name.
provider = "local"
model = "small"
tools = [  # Few.
  # For make.
  # Reading is harmless.
  "read_file",
  "search",
]
settings.temperature = 0.5 # Warm.
settings.seed = 7
max_turns = 9
instructions = """
Line \"one\".
Line two."""

# A tool.
[typed_tools.greet]
description = "Says # hello = [."
command = ["echo", "hello"]
)");
  EXPECT_EQ(host("cat ../harness/policy.toml"), "[network]\ndeny = [\"example.org\"]\n");
  EXPECT_EQ(host("cat ../harness/acceptance.toml"), R"(retries = 1
mutable = ["agent.instructions", "agent.model"]

# The first.
# One.

# The second.
[[checks]] # Two.
matches = 'b'

[[checks]]
command = "true"
)");
}

TEST_F(Building, AFileKeepsItsMarkItsLineEndsAndItsMode) {
  write(harness_ + "/acceptance.toml", "\xef\xbb\xbf# Mine.\r\n[[checks]]\r\nmatches = 'a'");
  host("chmod 640 ../harness/acceptance.toml");
  EXPECT_EQ(stockade({"set", harness_, "acceptance.retries", "2"}).code, 0);
  EXPECT_EQ(host("cd ../harness; cat acceptance.toml; stat -c %a acceptance.toml"),
            "\xef\xbb\xbf# Mine.\r\nretries = 2\r\n[[checks]]\r\nmatches = 'a'\r\n640\n");
}

TEST_F(Building, ABadEditNamesThePlaceAndChangesNothing) {
  const std::string before = listing(harness_);
  const auto edit = [&](const char* subcommand, const Words& words) {
    return stockade(Words{subcommand, harness_} + words);
  };
  EXPECT_TRUE(said(edit("set", {"agent.max_trns", "9"}), 1, {"max_trns", "max_turns"}));
  EXPECT_TRUE(said(edit("set", {"agent.name", "fine", "agent.max_turns", "many"}), 1,
                   {"agent.toml", "max_turns"}));
  EXPECT_TRUE(said(edit("set", {"policy.limits.memory", "lots"}), 1, {"limits.memory"}));
  EXPECT_TRUE(said(edit("set", {"agent.provider", "absent"}), 1, {"absent"}));
  EXPECT_TRUE(said(edit("set", {"agent.model", "null"}), 1, {"model", "null"}));
  EXPECT_TRUE(said(edit("set", {"agent.name.first", "x"}), 1, {"agent.name"}));
  EXPECT_TRUE(said(edit("set", {"agnet.name", "x"}), 1, {"agnet"}));
  EXPECT_TRUE(said(edit("add", {"agent.tools", "telnet"}), 1, {"telnet", "shell"}));
  EXPECT_TRUE(said(edit("add", {"agent.name", "x"}), 1, {"stockade set"}));
  EXPECT_TRUE(said(edit("remove", {"acceptance.checks.0"}), 1, {"no check"}));
  EXPECT_TRUE(said(edit("remove", {"acceptance.checks.1"}), 1, {"checks.1"}));
  EXPECT_TRUE(said(edit("remove", {"agent.name"}), 1, {"name"}));
  Value bomb = Value::Array{};
  for (int step = 0; step < 100; ++step)
    bomb.push(Object{{"op", "copy"}, {"from", "/agent"}, {"path", format("/agent/c{}", step)}});
  write("bomb.json", to_json(bomb));
  EXPECT_TRUE(said(edit("set", {"--patch", "bomb.json"}), 1, {"4MiB"}));
  EXPECT_EQ(listing(harness_), before);
}

TEST_F(Building, NoEditLosesACommentOrMeansAnythingElse) {
  const std::vector<Words> edits = {
      {"set", "agent.settings", R"({"seed": 1})"},
      {"set", "agent.settings.top_k", "3"},
      {"remove", "agent.settings"},
      {"remove", "agent.settings.temperature"},
      {"set", "agent.tools", "[]"},
      {"set", "agent.tools", R"(["wait", "shell", "jobs"])"},
      {"add", "agent.tools", "search"},
      {"remove", "agent.tools.0"},
      {"remove", "agent.tools"},
      {"remove", "agent.typed_tools"},
      {"remove", "agent.typed_tools.greet"},
      {"set", "agent.typed_tools.greet.schema", R"({"type": "object", "properties": {"a.b": {}}})"},
      {"add", "agent.typed_tools.more", R"({"description": "'''\"\"\"\\\n", "command": ["true"]})"},
      {"set", "agent.playbooks.p",
       R"({"description": "", "steps": [{"tool": "shell", "arguments": {"command": "ls"}}]})"},
      {"add", "agent.playbooks.p.steps", R"({"tool": "shell"})"},
      {"set", "agent.playbooks.p.steps.0.arguments.x", "{}"},
      {"add", "acceptance.checks.0", R"({"file_exists": "x"})"},
      {"add", "acceptance.checks", R"({"schema": {"type": "object"}})"},
      {"set", "acceptance.checks.0.name", "first"},
      {"remove", "acceptance.checks.1"},
      {"remove", "acceptance.checks.0"},
      {"set", "acceptance.checks", R"([{"grounded": true}, {"matches": "b"}])"},
      {"remove", "acceptance.retries"},
      {"set", "/policy/network/hosts/a.test", "127.0.0.1"},
      {"add", "policy.network.rules", R"({"host": "a.test"})"},
      {"set", "policy", "{}"}};
  write(harness_ + "/agent.toml", kAgent);
  write(harness_ + "/acceptance.toml", kAcceptance);
  const std::string comments = "cd ../harness; cat *.toml | grep -o '# [A-Z].*' | sort";
  const std::string before = host(comments);
  std::mt19937 random(1);
  int made = 0;
  for (int round = 0; round < 400; ++round) {
    if (round % 20 == 0) write(harness_ + "/agent.toml", kAgent);
    if (round % 20 == 0) write(harness_ + "/acceptance.toml", kAcceptance);
    const Words& edit = edits[random() % edits.size()];
    const Outcome outcome =
        stockade(Words{edit[0], harness_} + Words(edit.begin() + 1, edit.end()));
    // The editor reads back what it wrote, and would say one of these.
    ASSERT_FALSE(outcome.code > 1 || contains(outcome.err, "by hand") ||
                 contains(outcome.err, "not valid TOML"))
        << join(edit, " ") << outcome << host("cat ../harness/*.toml");
    ASSERT_EQ(host(comments), before) << join(edit, " ");
    made += outcome.code == 0;
  }
  EXPECT_GT(made, 200);
}

TEST_F(Building, EditsAtOnceAreAllKept) {
  host(format("for n in 1 2 3 4 5 6 7 8; do {} add ../harness acceptance.restore t$n & done; wait",
              world().stockade()));
  EXPECT_EQ(report({"validate", harness_})["acceptance"]["restore"].items().size(), 8);
}

TEST_F(Building, AScriptThatReadsOnlySchemaAndCatalogBuildsAWorkingHarness) {
  write("build.py", R"(
import json, subprocess, sys
def stockade(*words):
    return json.loads(subprocess.run([sys.argv[1], *words, "--json"], stdout=-1, check=True).stdout)
schema, catalog = stockade("schema"), stockade("catalog")
provider = next(one for one in catalog["providers"] if not one["needs_approval"])
wanted = {"name": "built", "instructions": "rate=1", "provider": provider["name"], "model": provider["models"][0]["name"]}
assert set(schema["agent"]["required"]) <= set(wanted) <= set(schema["agent"]["properties"])
stockade("init", "../built")
stockade("set", "../built", "agent", json.dumps(wanted))
for tool in catalog["tools"]:
    stockade("add", "../built", "agent.tools", tool["name"])
for check in catalog["checks"]:
    stockade("add", "../built", "acceptance.checks", json.dumps(check["example"]))
for policy in catalog["policies"]:
    stockade("validate", policy["name"])
stockade("set", "../built", "acceptance.checks", json.dumps([c["example"] for c in catalog["checks"] if c["name"] == "matches"]))
)");
  host("python3 build.py " + world().stockade());
  EXPECT_EQ(lab({"run", "../built", "--input", "Go."}).result["status"].text(), "success");
}

TEST_F(Building, TheSchemasTakeEveryShippedFileAndKnowEveryKey) {
  const Value schemas = report({"schema"});
  const auto objection = [&](const std::string& name, const std::string& text) {
    return policies::Schema(schemas[name])
        .first_violation(policies::parse_definition(text, "a file"));
  };
  const std::string files =
      host(format("ls {0}/examples/*/*.toml {0}/policies/shipped/*.toml", world().sources));
  for (const std::string_view path : split(files, '\n')) {
    const std::string name = base_name(path).substr(0, base_name(path).find('.'));
    EXPECT_EQ(
        objection(schemas.find(name) ? name : "policy", read_file(AT_FDCWD, std::string(path))), "")
        << path;
  }
  EXPECT_EQ(objection("config", host("cat ../state/config.toml")), "");
  EXPECT_NE(objection("agent", "name = 'a'\ntools = ['telnet']"), "");
  EXPECT_NE(objection("policy", "[files]\nmode = 'move'"), "");
  // The reader of config.toml lists a table's keys when it meets one that it does not know.
  for (const char* table :
       {"", "cgroup", "retention", "network", "service", "callers.x", "credentials.x",
        "credentials.x.oauth", "providers.x", "providers.x.models.x"}) {
    const Value* schema = &schemas["config"];
    for (const std::string_view step : split(table, '.'))
      schema = step == "x" ? &(*schema)["additionalProperties"] : &(*schema)["properties"][step];
    write("../state/config.toml", format("{}{}qqqqqqqq = 1", table, *table ? "." : ""));
    const std::string said = stockade({"catalog"}).err;
    std::set<std::string> read;
    std::set<std::string> described;
    for (const std::string_view key :
         split(std::string_view(said).substr(said.find("only:") + 5), ','))
      read.emplace(trim(key));
    for (const Value::Member& property : (*schema)["properties"].members())
      described.insert(property.key);
    EXPECT_EQ(described, read) << table;
  }
  write("../state/config.toml", "");
}

TEST_F(Describing, AModelBuildsAHarnessThroughTheSameEdits) {
  script(
      R"({"calls": [["schema", {"part": "acceptance"}], ["set", {"path": "agent.max_turns", "value": "many"}]]},
            {"say": "Done, with no check."},
            {"calls": [["set", {"path": "agent.instructions", "value": "--Count the words."}],
                       ["remove", {"path": "agent.tools.0"}],
                       ["add", {"path": "policy.network.allow", "value": "example.org"}],
                       ["add", {"path": "acceptance.checks", "value": {"matches": "\\d"}}]]},
            {"say": "Done."})");
  const Words flags = {"init", harness_, "--describe", "It counts words.", "--confinement", "auto"};
  EXPECT_TRUE(said(stockade(flags), 0, {"needs approval", "example.org"}));
  EXPECT_TRUE(contains(heard(0), "It counts words."));
  EXPECT_TRUE(contains(heard(1), "require_verification"));
  EXPECT_TRUE(contains(heard(1), "max_turns"));
  const Value built = report({"validate", harness_});
  EXPECT_EQ(built["agent"]["instructions"].text(), "--Count the words.");
  EXPECT_EQ(built["acceptance"]["checks"].items().at(0)["matches"].text(), "\\d");
  EXPECT_FALSE(built["runnable"].flag());
  EXPECT_TRUE(report({"show", "last"})["enforced"]["seccomp"].flag());
  EXPECT_TRUE(said(stockade(flags), 125, {"already"}));
}

TEST_F(Describing, IfTheModelFailsThereIsNoFolder) {
  script(R"({"say": "No."}, {"say": "No."}, {"say": "No."})");
  EXPECT_TRUE(said(stockade({"init", harness_, "--describe", "Anything.", "--confinement", "auto"}),
                   1, {"no working harness"}));
  EXPECT_FALSE(status_at(AT_FDCWD, harness_));
}

}  // namespace

}  // namespace stockade::test
