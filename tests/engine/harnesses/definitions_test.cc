// A harness's folder: what is refused, its digest, and approval.

#include "base/digest.h"
#include "base/json.h"
#include "base/text.h"
#include "tests/support/harness_fixture.h"

namespace stockade::test {
namespace {

class Definitions : public HarnessFixture {
 protected:
  std::string digest() const { return std::string(trim(stockade({"digest", harness_}).out)); }
  void ask_for_outside() const {
    write("../outside/data/canary", "from outside\n");
    define(kShell);
    add_file("policy.toml", format("files.read = ['{}/data:/data']", outside_));
  }
  static constexpr const char* kReadCanary = R"({"run": "cat /data/canary"})";
};

TEST_F(Definitions, WhatInitMakesIsValidAndRuns) {
  ASSERT_EQ(stockade({"init", harness_}).code, 0);
  EXPECT_TRUE(report({"validate", harness_})["runnable"].flag());
  write("Makefile", "test:\n\ttest -e made\n");
  EXPECT_TRUE(ended_as(play(R"({"run": "touch made"})"), "success"));
  EXPECT_TRUE(refused(stockade({"init", harness_}), {"already"}));
}

TEST_F(Definitions, InitWarnsOfAProviderThatIsNotDefined) {
  const Outcome misspelt = stockade({"init", "one", "--provider", "antropic"});
  EXPECT_EQ(misspelt.code, 0);
  EXPECT_TRUE(contains(misspelt.err, "did you mean anthropic?"));
  EXPECT_FALSE(contains(stockade({"init", "two", "--provider", "anthropic"}).err, "warning"));
}

TEST_F(Definitions, EveryMistakeIsNamedBeforeAnyModelRequest) {
  script(kDone);
  const std::vector<std::array<std::string, 3>> mistakes = {
      {"tools = ['browse']", kAnyAnswer, "browse"},
      {"max_turn = 3", kAnyAnswer, "max_turns"},
      {"max_turns = 'many'", kAnyAnswer, "agent.toml:4"},
      {"settings.warmth = 1", kAnyAnswer, "warmth"},
      {"api_key = 'x'", kAnyAnswer, "holds no key"},
      {"instructions = 'use sk-ant-api03-" + std::string(93, 'a') + "AA'", kAnyAnswer,
       "looks like"},
      {"instructions_file = 'acceptance.toml'", kAnyAnswer, "only the checks"},
      {"instructions_file = '../outside/script.json'", kAnyAnswer, "has no file"},
      {"ask = ['shell']", kAnyAnswer, "no tool"},
      {"input_schema = {type = 'nothing'}", kAnyAnswer, "JSON Schema"},
      {"command = ['true']\ntools = ['shell']", kAnyAnswer, "built-in loop"},
      {"tools = ['shell']\nshell_allow = ['ls | head']", kAnyAnswer, "shell_allow"},
      {"", std::string("mutable = ['nonsense']\n") + kAnyAnswer, "no field"},
      {"", std::string("frozen = ['agent.instrutions']\n") + kAnyAnswer, "agent.instructions"},
      {"", std::string("restore = ['tests\\**']\n") + kAnyAnswer, "backslash"},
      {"", "", "no check"},
      {"", "[[checks]]\nmatches = '('", "regular expression"},
      {"", "[[checks]]\nmatches = 'a'\ncommand = 'true'", "exactly one"},
      {"", std::string("restore = ['../x']\n") + kAnyAnswer, "within the workspace"},
  };
  for (const auto& [agent, acceptance, named] : mistakes) {
    define(agent, acceptance);
    EXPECT_TRUE(refused(run_harness(), {named}));
    EXPECT_EQ(stockade({"validate", harness_}).code, 1) << named;
  }
  define("");
  add_file("policy.toml", "data_class = 'private'");
  EXPECT_TRUE(refused(run_harness(), {"cleared"}));
  add_file("policy.toml", "process.env.OPENAI_API_KEY = 'dummy-0123456789abcdef'");
  EXPECT_TRUE(refused(run_harness(), {"holds no key"}));
  add_file("policy.toml", "");
  provider_ = "nobody";
  define("");
  EXPECT_TRUE(refused(run_harness(), {"nobody"}));
  EXPECT_TRUE(refused(stockade({"approve", harness_, "--digest", digest()}), {"nobody"}));
  EXPECT_TRUE(asked().empty());
}

TEST_F(Definitions, APolicyUnderAnotherNameIsNotPassedOver) {
  define("");
  for (const char* name : {"Policy.toml", "policy.toml.txt", "policy.json", "polcy.toml"}) {
    host(format("cd ../harness; rm -f [Pp]olicy*; touch {}", name));
    EXPECT_TRUE(refused(run_harness(), {name, "rename"}));
  }
  add_file("policy.toml", "");
  EXPECT_EQ(stockade({"validate", harness_}).code, 0);
}

TEST_F(Definitions, ChecksInAFolderOfAnotherNameGetAWarning) {
  define("");
  add_file("Checks/answers", "42");
  for (const Outcome& outcome : {stockade({"validate", harness_}), play("")})
    EXPECT_TRUE(contains(outcome.err, "the agent can read Checks/"));
  host("mv ../harness/Checks ../harness/checks");
  EXPECT_FALSE(contains(stockade({"validate", harness_}).err, "warning"));
}

TEST_F(Definitions, ALinkInTheFolderIsRefused) {
  define("");
  host("ln -s ../outside ../harness/out");
  EXPECT_TRUE(refused(run_harness(), {"out is a link"}));
}

TEST_F(Definitions, TheDigestCoversMeaningAndEveryOtherFile) {
  define("tools = ['shell', 'search']\nmax_result = '16KiB'\ntool_time = 90");
  add_file("policy.toml", "limits.memory = '1GiB'");
  const std::string first = digest();
  EXPECT_EQ(first.size(), 64);
  define("# Said otherwise.\ntool_time = '1m30s'\ntools = ['search', 'shell']\r\n");
  add_file("policy.toml", "\xef\xbb\xbf[limits]\nmemory = '1024M'");
  EXPECT_EQ(digest(), first);

  std::set<std::string> seen = {first};
  for (const char* change : {"echo 'max_turns = 3' >>agent.toml",
                             "echo >>acceptance.toml; echo 'feedback = false' >>acceptance.toml",
                             "echo 'limits.memory = 2000000000' >policy.toml", "echo a >tool",
                             "echo b >tool", "chmod +x tool", "mkdir checks; mv tool checks"}) {
    host(format("cd ../harness; {}", change));
    EXPECT_EQ(digest().size(), 64);
    EXPECT_TRUE(seen.insert(digest()).second) << change;
  }
  EXPECT_TRUE(refused(play("", {"--digest", first}), {"--digest"}));
  EXPECT_TRUE(ended_as(play("", {"--digest", digest()}), "success"));
}

TEST_F(Definitions, WhatGoesBeyondTheDefaultNeedsApproval) {
  define("");
  for (const char* wish :
       {"network.allow = ['api.test']", "files.write = ['/srv']", "files.mode = 'in-place'",
        "limits.time = '2h'", "limits.cost = 1.5", "process.pass_env = ['HOME']",
        "process.nested = true", "process.user = 'root'", "confinement = 'auto'",
        "audit.level = 'basic'",
        "network.rules = [{host = 'api.test', methods = ['GET'], paths = ['/**']}]"}) {
    add_file("policy.toml", wish);
    EXPECT_FALSE(report({"validate", harness_})["runnable"].flag()) << wish;
  }
  add_file("policy.toml", "limits.time = '1m'\nfiles.hide = ['.env']");
  EXPECT_TRUE(report({"validate", harness_})["runnable"].flag());
  define("", "[[checks]]\ncommand = 'true'\nallow = ['api.test']");
  EXPECT_FALSE(report({"validate", harness_})["runnable"].flag());
}

TEST_F(Definitions, AnEditBetweenApprovalAndRunIsRefused) {
  ask_for_outside();
  EXPECT_TRUE(refused(play(kReadCanary), {"not approved", "files.read"}));
  EXPECT_EQ(Child(launch({world().stockade(), "approve", harness_})).finish("n\n").code, 1);
  EXPECT_EQ(stockade({"approve", harness_, "--digest", std::string(64, '0')}).code, 1);
  const Outcome asking = Child(launch({world().stockade(), "approve", harness_})).finish("y\n");
  EXPECT_TRUE(contains(asking.err, outside_ + "/data"));
  EXPECT_TRUE(ended_as(play(kReadCanary), "success"));
  EXPECT_TRUE(contains(heard(1), "from outside"));

  add_file("helper.sh", "true");
  EXPECT_TRUE(refused(play(kReadCanary), {"not approved"}));
  EXPECT_TRUE(asked().empty());
}

TEST_F(Definitions, AnApprovalCanBeWithdrawn) {
  ask_for_outside();
  approve();
  EXPECT_EQ(report({"approvals"})["approvals"].items().at(0)["digest"].text(), digest());
  EXPECT_TRUE(ended_as(play(""), "success"));
  EXPECT_EQ(stockade({"approvals", "withdraw", digest().substr(0, 8)}).code, 0);
  EXPECT_TRUE(report({"approvals"})["approvals"].items().empty());
  EXPECT_TRUE(refused(stockade({"resume", "last", "--input", "More."}), {"withdrawn"}));
  EXPECT_TRUE(refused(play(""), {"not approved"}));
}

TEST_F(Definitions, AnUnapprovedRunGetsOnlyTheCallersGrants) {
  ask_for_outside();
  const Outcome outcome = play(kReadCanary, {"--unapproved"});
  EXPECT_TRUE(contains(outcome.err, "in vain for files.read"));
  EXPECT_TRUE(contains(heard(1), "No such file"));
  play(kReadCanary, {"--unapproved", "--read", outside_ + "/data:/data"});
  EXPECT_TRUE(contains(heard(1), "from outside"));
}

TEST_F(Definitions, TheCopyRunsAndIsKeptInTheSealedRecord) {
  define(kShell, "[[checks]]\ncommand = 'grep -q first /checks/word'");
  add_file("word", "first");
  add_file("checks/word", "first");
  const std::string before = digest();
  script(R"({"gate": "go", "run": "cat /harness/word"}, {"say": "done"})");
  const std::string id = detach_harness();
  host("echo second | tee ../harness/word ../harness/checks/word ../outside/go");
  const Outcome outcome = to_verdict({"wait", id});
  EXPECT_TRUE(ended_as(outcome, "success"));
  EXPECT_TRUE(contains(heard(1), "first"));
  EXPECT_EQ(outcome.result["digest"].text(), before);
  EXPECT_TRUE(contains(record_file("harness.jsonl"), base64("first")));
  EXPECT_EQ(stockade({"verify", id}).code, 0);
  host(format("echo >>{}/tasks/{}/harness.jsonl", state_, id));
  EXPECT_EQ(stockade({"verify", id}).code, 1);
}

TEST_F(Definitions, TheInputMustFitItsSchema) {
  add_file("in.json",
           R"({"type": "object", "required": ["n"], "properties": {"n": {"type": "integer"}}})");
  define("input_schema = 'in.json'");
  EXPECT_TRUE(refused(play("", {"--input", R"({"n": "one"})"}), {"input_schema"}));
  write("../input.json", "\xef\xbb\xbf{\"n\": 1}\r\n");
  EXPECT_TRUE(ended_as(play("", {"--input-file", "../input.json"}), "success"));
  EXPECT_TRUE(contains(heard(0), R"({"n": 1})"));
}

TEST_F(Definitions, OnlyAnApprovedHarnessMayCallTheCallersDataPublic) {
  host(
      "echo \"[providers.open]\napi = 'openai'\nbase_url = 'http://localhost:9/v1'\ndata_classes = "
      "['public']\" >>../state/config.toml");
  add_file("agent.toml", "name = 'x'\ncommand = ['echo', 'hi']");
  add_file("acceptance.toml", kAnyAnswer);
  add_file("policy.toml", "data_class = 'public'");
  EXPECT_TRUE(ended_as(run_harness(), "success"));
  EXPECT_TRUE(refused(stockade({"fork", "last", "--provider", "open"}), {"cleared"}));
  EXPECT_TRUE(refused(run_harness({"--provider", "open"}), {"cleared"}));
  approve();
  EXPECT_TRUE(ended_as(run_harness({"--provider", "open"}), "success"));
}

TEST_F(Definitions, OnlyAnApprovedHarnessMayChangeWhatTheCallersCheckSees) {
  write("tests/t.sh", "exit 1");
  add_file("fake/t.sh", "exit 0");
  define("command = ['echo', 'hi']");
  const Words check = {"--check", "test ! -e ${T:-tests/t.sh} || sh tests/t.sh"};
  for (const std::string& trick :
       Words{format("files.read = ['fake:{}/tests']", workspace_), "process.env.T = 'x'",
             "files.hide = ['tests/t.sh']", "process.cwd = '/tmp'"}) {
    add_file("policy.toml", trick);
    EXPECT_TRUE(ended_as(run_harness(), "success"));
    EXPECT_TRUE(refused(stockade(Words{"fork", "last"} + check), {"--check"}));
    EXPECT_TRUE(refused(run_harness(check), {"not approved"}));
    EXPECT_TRUE(ended_as(run_harness(check + Words{"--unapproved"}), "verify_failed")) << trick;
    approve();
    EXPECT_TRUE(ended_as(run_harness(check), "success")) << trick;
  }
}

}  // namespace
}  // namespace stockade::test
