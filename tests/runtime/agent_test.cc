// The agent loop, inside a task, against the scripted model.

#include "base/text.h"
#include "tests/support/fixture.h"
#include "tests/support/servers.h"

namespace stockade::test {
namespace {

class Agent : public Scratch {
 protected:
  Outcome ask(const std::string& port, const Words& flags, const Words& options = {}) {
    return run_words(flags, Words{"stockade-agent", "--model", "scripted", "--base-url",
                                  format("http://localhost:{}/v1", port), "Do the job."} +
                                options);
  }

  Outcome play(const std::string& script, const Words& options = {}) {
    write(outside_ + "/script.json", script);
    Child model(launch(
        {"python3", world().sources + "/examples/scripted_model.py", outside_ + "/script.json"}));
    const std::string port(trim(model.await_output("\n")));
    return ask(port, {"--allow", "localhost:" + port}, options);
  }
};

TEST_F(Agent, EachExampleRunsToItsVerdictAndLeavesTheHostAlone) {
  const std::map<std::string, Words> shown = {
      {"",
       {"scripted", "check FAILED: the hidden tests", "retry 1 of 2", "+    return mean(",
        "python3 -m unittest"}},
      {"refund", {"400 of 2400", R"(+{"order": "A17", "cents": 2000)"}},
      {"researcher", {"flagged", "collector.test", "POST", "4.7 metres"}}};
  for (const auto& [example, parts] : shown) {
    const Outcome outcome = try_host(format("TMPDIR={} {}/tools/demo.sh {} {}", outside_,
                                            world().sources, world().stockade(), example));
    EXPECT_EQ(outcome.code, 0) << outcome;
    for (const std::string& part : parts + Words{"every check passed", "unchanged"})
      EXPECT_TRUE(contains(outcome.all(), part));
    EXPECT_FALSE(contains(outcome.all(), ".pyc"));
  }
  EXPECT_EQ(host("ls ../outside"), "");
}

TEST_F(Agent, TheShellRunsInsideTheSandbox) {
  EXPECT_TRUE(printed(play(R"([{"expect": "Do the job.", "run": "hostname; touch f; exit 3"},
                               {"expect": "stockade\n[exit code 3]", "say": "done"}])"),
                      "done\n"));
  EXPECT_EQ(host("ls"), "");
}

TEST_F(Agent, TheTurnLimitHolds) {
  const std::string script = R"([{"run": "true"}, {"run": "true"}, {"say": "done"}])";
  const Outcome outcome = play(script, {"--max-turns", "2"});
  EXPECT_EQ(outcome.code, 3);
  EXPECT_TRUE(contains(outcome.err, "--max-turns"));
  EXPECT_TRUE(printed(play(script, {"--max-turns", "3"}), "done\n"));
}

TEST_F(Agent, LongBinarySlowAndBackgroundCommandsDoNotWedgeIt) {
  EXPECT_TRUE(printed(play(R"([{"run": "seq 1000000"},
      {"expect": "bytes left out", "run": "printf 'a\\377'"},
      {"expect": "a\ufffd", "run": "sleep 99"},
      {"expect": "timed out", "run": "sleep 99 & echo started"},
      {"expect": "started\n[exit code 0]", "say": "done"}])",
                           {"--tool-time", "2s"}),
                      "done\n"));
}

TEST_F(Agent, MalformedCallsAreAnsweredForTheModelToCorrect) {
  EXPECT_TRUE(printed(play(R"([
      {"message": {"role": "assistant", "tool_calls": [{"id": "a", "function": {"name": "browse", "arguments": "{}"}}]}},
      {"expect": "no tool", "message": {"role": "assistant", "tool_calls": [
          {"id": "b", "function": {"name": "shell", "arguments": {"command": "true"}}},
          {"id": "c", "function": {"name": "shell", "arguments": "{broken"}}]}},
      {"expect": "the arguments must be", "say": "done"}])"),
                      "done\n"));
}

TEST_F(Agent, FailuresOfTheServerNameTheirCure) {
  EXPECT_TRUE(contains(ask("9", {}).err, "--allow localhost:9"));
  EXPECT_TRUE(
      contains(ask("9", {"--allow", "localhost:9"}).err, "see that the model server is running"));
  EXPECT_TRUE(contains(play("[]").err, "answered 400"));
  const Server other([](int connection) {
    write_all(connection, "HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\n<html>");
    read_all(connection);
  });
  const Outcome outcome = ask(other.port(), {"--allow", other.grant()});
  EXPECT_EQ(outcome.code, 1);
  EXPECT_TRUE(contains(outcome.err, "not a chat completion"));
}

}  // namespace
}  // namespace stockade::test
