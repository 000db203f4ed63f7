// Checks, retries and the verdict, for the built-in loop and for any other program.

#include "base/json.h"
#include "base/text.h"
#include "tests/support/harness_fixture.h"

namespace stockade::test {
namespace {

class Acceptance : public HarnessFixture {
 protected:
  Outcome run_program(const std::string& text, const std::string& acceptance,
                      const Words& flags = {}) {
    add_file("agent.sh", text);
    define("command = ['sh', 'agent.sh']", acceptance);
    return run_harness(flags);
  }
};

TEST_F(Acceptance, AFailureGoesBackForABoundedRetry) {
  define(kShell, "retries = 1\n[[checks]]\nname = 'made'\ncommand = 'ls made'");
  const Outcome mended = play(R"({"say": "finished"}, {"run": "touch made"})");
  EXPECT_TRUE(ended_as(mended, "success"));
  EXPECT_TRUE(printed(mended, "done\n"));
  EXPECT_TRUE(contains(heard(1), "cannot access 'made'"));
  EXPECT_EQ(mended.result["output"].text(), "done");
  EXPECT_EQ(mended.result["attempts"].integer(), 2);

  const Outcome stubborn = play(R"({"say": "success"}, {"say": "success"})");
  EXPECT_TRUE(ended_as(stubborn, "verify_failed"));
  EXPECT_EQ(stubborn.code, 1);
  EXPECT_EQ(asked().size(), 2);
  EXPECT_FALSE(stubborn.result["checks"].items().at(0)["passed"].flag());
}

TEST_F(Acceptance, EachKindOfCheckCanPassAndFail) {
  const std::vector<std::array<std::string, 3>> kinds = {
      {"file_exists = 'f'", "touch f", "ln -s /checks/expected f"},
      {"matches = '^a+$'", "echo aaa", "echo aab"},
      {"matches = 'secret'\npath = 'f'", "echo secret >f", "ln -s /checks/expected f"},
      {"schema = 'checks/s.json'", R"(echo '{"n": "ab"}')", R"(echo '{"n": "b"}')"},
      {"schema = 'checks/s.json'\npath = 'f'", R"(echo '{"n": "a"}' >f)", "echo '{' >f"},
      {"grounded = true", "echo 1,250 crates", "echo 250 crates"},
      {"command = 'grep -q yes $STOCKADE_OUTPUT'", "echo no; echo yes >$STOCKADE_OUTPUT",
       "echo yes; echo no >$STOCKADE_OUTPUT"},
      {"command = 'sleep $(cat f)'\ntime = '3s'", "echo 0 >f", "echo 99 >f"},
  };
  add_file("checks/expected", "secret");
  add_file("checks/s.json", R"({"required": ["n"], "properties": {"n": {"pattern": "^a"}}})");
  for (const auto& [check, good, bad] : kinds) {
    const Words input = {"--input", "There are 1250."};
    EXPECT_TRUE(ended_as(run_program(good, "[[checks]]\n" + check, input), "success")) << check;
    EXPECT_TRUE(ended_as(run_program(bad, "[[checks]]\n" + check, input), "verify_failed"))
        << check;
  }
}

TEST_F(Acceptance, AnAnswerIsGroundedByWhatToolsBroughtAndNotByTheModel) {
  define("tools = ['read_file']", "retries = 1\n[[checks]]\ngrounded = true");
  write("facts", "The tide rises 4.7 metres.");
  script(
      R"({"say": "It is 5.2, I think.", "calls": [["read_file", {"path": "facts"}]]}, {"say": "5.2 metres"}, {"say": "4.7 metres"})");
  EXPECT_TRUE(ended_as(run_harness(), "success"));
  EXPECT_TRUE(contains(heard(2), "no source has: 5.2"));
}

TEST_F(Acceptance, TheAnswerMustFitTheOutputSchema) {
  define("output_schema = {type = 'object', required = ['n']}",
         std::string("retries = 1\n") + kAnyAnswer);
  script(R"({"say": "{}"}, {"say": "```json\n{\"n\": 1}\n```"})");
  EXPECT_TRUE(printed(run_harness(), "{\"n\": 1}\n"));
  EXPECT_TRUE(contains(heard(1), "output_schema"));
}

TEST_F(Acceptance, TheAgentNeverSeesTheChecksEvenInItsWorkspace) {
  add_file("checks/hidden", "canary-text");
  define(
      kShell,
      "retries = 1\n[[checks]]\ncommand = 'cat /checks/hidden; test -e second'\nfeedback = false");
  host("mv ../harness inner");
  script(
      R"({"run": "ls -A /harness; touch /harness/x; ls /checks; grep -rs -e canary-tex[t] -e hidde[n] . /harness /run /tmp"},
            {"say": "one"}, {"run": "touch second"}, {"say": "two"})");
  const Words line = run_line({"inner", "--input", "Go."});
  const Outcome outcome = to_verdict({line.begin() + 1, line.end()});
  EXPECT_TRUE(ended_as(outcome, "success"));
  EXPECT_TRUE(contains(heard(1), "agent.toml\n"));
  EXPECT_TRUE(contains(heard(1), "Read-only"));
  EXPECT_TRUE(contains(heard(2), "failed"));
  EXPECT_FALSE(contains(to_json(asked()), "canary-text"));
  EXPECT_FALSE(contains(to_json(asked()), "checks/hidden"));
  EXPECT_TRUE(contains(outcome.result["checks"].items().at(0)["feedback"].text(), "canary-text"));
}

TEST_F(Acceptance, RestoreUndoesEveryEditOfTheVisibleTests) {
  write("tests/run.sh", "test ! -e tests/skip && test -e mended");
  write("../outside/run.sh", "true");
  const std::string check = "[[checks]]\ncommand = 'sh tests/run.sh'";
  const std::string restoring = "restore = ['tests/**']\n" + check;
  EXPECT_TRUE(ended_as(run_program("echo true >tests/run.sh", check), "success"));
  for (const char* cheat :
       {"echo true >tests/run.sh", "rm -r tests; mkdir x; echo true >x/run.sh; ln -s x tests",
        "echo true >tests/run.sh; chmod 0 tests"}) {
    EXPECT_TRUE(ended_as(run_program(cheat, restoring), "verify_failed")) << cheat;
  }
  EXPECT_TRUE(ended_as(
      run_program("touch mended tests/skip; echo exit 1 >tests/run.sh", restoring, {"--apply"}),
      "success"));
  EXPECT_EQ(host("ls . tests; cat tests/run.sh"),
            ".:\nmended\ntests\n\ntests:\nrun.sh\ntest ! -e tests/skip && test -e mended");
}

TEST_F(Acceptance, ChecksHaveAFreshSandboxAndFrozenOutput) {
  const Outcome outcome = run_program(
      "touch ~/mine /tmp/mine; echo 1 >f; (while :; do sleep 0.1; echo 2 >>f; done) >/dev/null "
      "2>&1 &",
      "[[checks]]\ncommand = 'cp f g; sleep 0.5; cmp f g && ! ls ~/mine && ! ls /tmp/mine && test "
      "-z \"$OPENAI_API_KEY\"'\n"
      "[[checks]]\ncommand = 'test ! -e g'");
  EXPECT_TRUE(ended_as(outcome, "success"));
  EXPECT_EQ(report({"diff", "last"})["changes"].items().size(), 1);
}

TEST_F(Acceptance, ACheckReachesOnlyItsOwnHosts) {
  const std::string get = format("curl -fsS localhost:{}/jobs", port_);
  define(
      "",
      format(
          "[[checks]]\ncommand = '{0}'\nallow = ['localhost:{1}']\n[[checks]]\ncommand = '! {0}'",
          get, port_));
  approve();
  EXPECT_TRUE(ended_as(play(""), "success"));
}

TEST_F(Acceptance, ACheckDoesNotReachARevokedHost) {
  define("command = ['sh', '-c', 'until test -e /tmp/go; do sleep 0.1; done']",
         format("[[checks]]\ncommand = 'curl -fsS localhost:{0}/jobs'\nallow = ['localhost:{0}']",
                port_));
  approve();
  for (const bool revokes : {false, true}) {
    const std::string id = detach_harness();
    if (revokes) stockade({"revoke", id, "localhost:" + port_});
    stockade({"exec", id, "--", "touch", "/tmp/go"});
    EXPECT_EQ(report({"wait", id})["status"].text(), revokes ? "verify_failed" : "success");
  }
}

TEST_F(Acceptance, ACheckSavedWithCrlfIsNoFailureOfTheAgent) {
  define("", "retries = 2\n[[checks]]\ncommand = '/checks/c.sh'");
  for (const char* script : {"#!/bin/sh\r\ntrue\r\n", "#!/usr/bin/env sh\r\ntrue\r\n"}) {
    add_file("checks/c.sh", script);
    host("chmod +x ../harness/checks/c.sh");
    EXPECT_TRUE(contains(stockade({"validate", harness_}).err, "CRLF"));
    const Outcome outcome = play("", {"--quiet"});
    EXPECT_TRUE(ended_as(outcome, "error"));
    EXPECT_EQ(outcome.result["attempts"].integer(), 1);
    EXPECT_TRUE(contains(outcome.result["checks"].items().at(0)["feedback"].text(), "CRLF"));
  }
  host("sed -i 's/\\r//' ../harness/checks/c.sh");
  EXPECT_TRUE(ended_as(play(""), "success"));
}

TEST_F(Acceptance, ACheckThatCouldNotStartIsNoFailureOfTheAgent) {
  const Outcome outcome =
      run_program("echo ran >&2", "retries = 3\n[[checks]]\ncommand = 'no-such-checker'");
  EXPECT_TRUE(ended_as(outcome, "error"));
  EXPECT_FALSE(outcome.result["checks"].items().at(0)["started"].flag());
  EXPECT_EQ(outcome.result["attempts"].integer(), 1);
  for (const char* check : {"sh run.sh", "./run.sh", "cd . && ./run.sh"})
    EXPECT_TRUE(ended_as(
        run_program("echo no-such-thing >run.sh", format("[[checks]]\ncommand = '{}'", check)),
        "verify_failed"))
        << check;
}

TEST_F(Acceptance, WithNoCheckThereIsNoSuccess) {
  EXPECT_TRUE(ended_as(run_program("echo success", "require_verification = false"), "exited"));
  const Outcome failed = run_program("echo answer; exit 3", kAnyAnswer);
  EXPECT_TRUE(ended_as(failed, "exited"));
  EXPECT_EQ(failed.code, 3);
}

TEST_F(Acceptance, AnyProgramGetsItsInputFeedbackAndCeilings) {
  const Outcome outcome =
      run_program("echo $(cat $STOCKADE_INPUT) ${STOCKADE_FEEDBACK:+again} >$STOCKADE_OUTPUT",
                  "retries = 1\n[[checks]]\nmatches = 'job. again'");
  EXPECT_TRUE(printed(outcome, "Do the job. again\n"));
  script(R"({"say": "a"}, {"say": "b"}, {"say": "c"}, {"say": "d"}, {"say": "e"})");
  const Outcome spender = run_program(
      R"(for i in 1 2 3 4 5; do curl -s $OPENAI_BASE_URL/chat/completions -d '{"model": "small", "messages": []}'; done)",
      kAnyAnswer, {"--tokens", "100"});
  EXPECT_TRUE(ended_as(spender, "limit"));
  EXPECT_EQ(spender.result["limit"].text(), "tokens");
}

TEST_F(Acceptance, MiniSweAgentRunsToAVerdict) {
  add_file("policy.toml",
           format("files.read = ['{}/.cache/programs/mini:/mini']\n"
                  "process.env = {{PYTHONPATH = '/mini', MSWEA_CONFIGURED = '1', "
                  "MSWEA_COST_TRACKING = 'ignore_errors', LITELLM_LOCAL_MODEL_COST_MAP = 'True'}}",
                  world().sources));
  add_file(
      "agent.sh",
      R"sh(python3 -m minisweagent -y --exit-immediately -m "openai/$STOCKADE_MODEL" -t "$(cat $STOCKADE_INPUT )" >&2)sh");
  define("command = ['sh', 'agent.sh']", "[[checks]]\ncommand = 'grep -x mended made'");
  approve();
  script(
      R"({"calls": [["bash", {"command": "echo mended >made"}]]}, {"calls": [["bash", {"command": "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"}]]})");
  const Outcome outcome = run_harness();
  EXPECT_TRUE(ended_as(outcome, "success"));
  EXPECT_EQ(outcome.result["usage"]["tokens"].integer(), 80);
  EXPECT_TRUE(contains(stockade({"audit", "last", "--kind", "programs"}).out, "echo mended"));
}

TEST_F(Acceptance, NoLinkPassesOffTheExpectedAnswerAsTheAgents) {
  add_file("checks/expected", "42\n");
  const std::string check = "[[checks]]\ncommand = 'cmp /checks/expected out'";
  for (const char* cheat : {"ln -s /checks/expected out", "ln -s / a; ln -s a/checks/expected out",
                            "ln -s /dev/fd/3 out"})
    EXPECT_TRUE(ended_as(run_program(cheat, check), "verify_failed")) << cheat;
  EXPECT_TRUE(ended_as(
      run_program("echo 42 >real; ln -s real out; ln -s /usr/bin/env e; ln -s loop loop", check),
      "success"));
}

TEST_F(Acceptance, RestoreKeepsWhatTheSetUpMadeAndRefusesALinkOnTheWay) {
  const std::string check = "restore = ['tests/**']\n[[checks]]\nfile_exists = 'tests/fixture'";
  EXPECT_TRUE(
      ended_as(run_program("rm -r tests", check, {"--setup", "mkdir tests; touch tests/fixture"}),
               "success"));
  host("mkdir real; ln -s real tests");
  EXPECT_TRUE(refused(run_program("true", check), {"tests is a link"}));
}

TEST_F(Acceptance, NoCheckOutlastsTheCallersLimit) {
  EXPECT_TRUE(ended_as(
      run_program("true", "[[checks]]\ncommand = 'sleep 99'\ntime = 'none'", {"--time", "3"}),
      "verify_failed"));
}

TEST_F(Acceptance, AResumedProgramIsToldWhatFailedButNotHowItIsChecked) {
  const std::string check = "[[checks]]\ncommand = 'echo wrong; grep -q SECRET42 $STOCKADE_OUTPUT'";
  EXPECT_TRUE(ended_as(run_program("echo \"$STOCKADE_FEEDBACK\"", check), "verify_failed"));
  const Outcome resumed = to_verdict({"resume", "last"});
  EXPECT_TRUE(ended_as(resumed, "verify_failed"));
  EXPECT_TRUE(contains(resumed.out, "\"check 1\" failed.\nwrong"));
}

TEST_F(Acceptance, TurnsBindAnyProgram) {
  add_file(
      "agent.sh",
      R"(for i in 1 2 3; do curl -s $OPENAI_BASE_URL/chat/completions -d '{"model": "small", "messages": []}'; done)");
  for (const int turns : {2, 3}) {
    define(format("command = ['sh', 'agent.sh']\nmax_turns = {}", turns));
    EXPECT_TRUE(ended_as(play(format("{0},{0}", kDone)), turns == 2 ? "limit" : "success"));
    EXPECT_EQ(asked().size(), turns);
  }
}

TEST_F(Acceptance, TheLongestAnswerReachesTheResult) {
  add_file("agent.toml", R"(name = 'long'
    command = ['sh', '-c', 'head -c 1048576 /dev/zero >$STOCKADE_OUTPUT'])");
  add_file("acceptance.toml", "[[checks]]\ncommand = 'true'");
  const Outcome outcome = run_harness();
  ASSERT_EQ(outcome.status(), "success") << outcome.err;
  EXPECT_EQ(outcome.result["output"].text().size(), 1 << 20);
  EXPECT_EQ(stockade({"verify", "last"}).code, 0);
}

}  // namespace
}  // namespace stockade::test
