// The Responses API, and the return of reasoning under tests/servers/reasoning.py's rules.

#include "base/json.h"
#include "tests/support/harness_fixture.h"

namespace stockade::test {
namespace {

class Reasoning : public HarnessFixture {
 protected:
  std::string objections() const { return try_host("cat ../outside/objections").out; }
  bool has_asked(size_t turn, const std::string& part) const {
    return contains(to_json(asked().at(turn)), part);
  }
  // A long result adds a tool. The provider then finds the context too long, and the last reply
  // outlives the summary.
  Outcome play_through_changes() const {
    const std::string step = R"({"thinks": true, "say": "So.", "run": ")";
    return play(
        format(R"({0}true"}}, {0}seq 9000"}}, {0}true"}}, {1}, {{"say": "the gist"}}, {0}true"}})",
               step, R"({"status": 400, "body": "prompt is too long"})"),
        {"--cost", "none"});
  }
};

TEST_F(Reasoning, AnthropicsGoesBackInOrderUntilWhatPrecedesItChanges) {
  provider_ = "other";
  define(kShell);
  EXPECT_TRUE(ended_as(play_through_changes(), "success"));
  EXPECT_EQ(objections(), "");
  for (const size_t turn : {1, 3, 6}) EXPECT_TRUE(has_asked(turn, "Hmm.")) << turn;
  EXPECT_TRUE(has_asked(5, "tool_use"));
}

TEST_F(Reasoning, ThatOfAChatServerGoesBackWithEachCall) {
  define(kShell);
  EXPECT_TRUE(ended_as(play_through_changes(), "success"));
  EXPECT_EQ(objections(), "");
  EXPECT_TRUE(has_asked(5, "thought_signature"));
}

TEST_F(Reasoning, AModelThatNeedsTheResponsesApiGetsIt) {
  add_file("agent.toml",
           "name = 'a'\nprovider = 'local'\nmodel = 'newest'\ntools = ['shell']\n"
           "settings = {seed = 1, max_tokens = 99, reasoning_effort = 'low'}");
  add_file("acceptance.toml", kAnyAnswer);
  EXPECT_TRUE(printed(play_through_changes(), "done\n"));
  EXPECT_EQ(try_host("grep -vc 'Use /v1/responses' ../outside/objections").out, "0\n");
  EXPECT_TRUE(has_asked(5, "encrypted_content") && has_asked(5, "commentary"));
  EXPECT_EQ(asked().at(0)["max_output_tokens"].integer(), 99);
  EXPECT_EQ(asked().at(0)["reasoning"]["effort"].text(), "low");
  host(
      format("PYTHONPATH={0}/.cache/programs/python python3 -B {0}/tests/servers/reasoning.py "
             "<../outside/asked.jsonl",
             world().sources));

  EXPECT_TRUE(printed(play(R"({"fails": true}, {"run": "true"}, {"say": ""})", {"--cost", "none"}),
                      "done\n"));
  EXPECT_EQ(entries("retry").size(), 1);
  EXPECT_EQ(try_host("grep -vc 'Use /v1/responses' ../outside/objections").out, "0\n");
}

TEST_F(Reasoning, WhatTheProviderRefusesIsDroppedAndTheWorkGoesOn) {
  provider_ = "other";
  define(R"(tools = ['shell']
    [[hooks]]
    on = 'before_request'
    command = 'echo >>/tmp/turns; sed "s/Do the job/Do job $(wc -l </tmp/turns)/"')");
  EXPECT_TRUE(ended_as(play(R"({"thinks": true, "say": "So.", "run": "true"})"), "success"));
  EXPECT_TRUE(contains(objections(), "signature"));
  EXPECT_EQ(entries("rejected").size(), 1);
}

}  // namespace
}  // namespace stockade::test
