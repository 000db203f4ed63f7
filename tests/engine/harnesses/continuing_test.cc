// Messages to a running harness, its interruption, and carrying it on.

#include "base/json.h"
#include "base/text.h"
#include "tests/support/harness_fixture.h"

namespace stockade::test {
namespace {

constexpr const char* kService =
    "tools = ['shell', 'jobs', 'wait']\nservices.web = {command = 'sleep 0.2; exec python3 -m "
    "http.server -b 127.0.0.1 8123', port = 8123}";
constexpr const char* kWait = R"({"calls": [["wait", {}]]})";

class Continuing : public HarnessFixture {
 protected:
  static size_t count(const std::string& text, const std::string& part) {
    size_t found = 0;
    for (size_t at = 0; (at = text.find(part, at)) != std::string::npos; ++at) ++found;
    return found;
  }
};

TEST_F(Continuing, MessagesArriveAtTheNextTurnInOrderAndOnce) {
  define("tools = ['shell', 'wait']");
  script(
      format(R"({{"gate": "go", "say": "too early"}}, {}, {{"run": "true"}}, {})", kWait, kDone));
  const std::string id = detach_harness();
  ASSERT_TRUE(eventually([&] { return asked().size() == 1; }));
  for (const char* text : {"first-word", "second-word"})
    EXPECT_EQ(stockade({"send", id, text}).code, 0);
  write("../outside/go", "");
  ASSERT_TRUE(comes_to(id, "waiting"));
  stockade({"send", id, "third-word"});
  EXPECT_EQ(to_verdict({"wait", id}).result["output"].text(), "done");
  EXPECT_EQ(heard(1), "first-word\nsecond-word\n");
  EXPECT_TRUE(contains(heard(2), "third-word"));
  EXPECT_EQ(count(to_json(asked().at(3)), "-word"), 3);
  EXPECT_EQ(stockade({"send", id, "late"}).code, 125);
}

TEST_F(Continuing, ADetachedHarnessOutlivesItsTerminalAndAnAttachedOneIsResumed) {
  write("../hang_up.py", R"(if 1:
    import os, pty, sys, time
    pid, terminal = pty.fork()
    if pid == 0: os.execvp("sh", ["sh", "-c", sys.argv[1] + "; exec sleep 99"])
    while open("../outside/asked.jsonl").read().count("\n") < 2: time.sleep(0.02)
    os.close(terminal)
    os.waitpid(pid, 0))");
  define(kShell);
  const auto hang_up = [&](const char* options, const char* gate) {
    script(
        format(R"({{"run": "echo once >>f"}}, {{"gate": "{}", "say": "done"}}, {})", gate, kDone));
    host(format("python3 ../hang_up.py \"$S {} ../harness --input Go\"; touch ../outside/open",
                options));
    return to_verdict({"wait", "last"});
  };
  EXPECT_TRUE(ended_as(hang_up("--detach", "open"), "success"));
  EXPECT_NE(hang_up("", "shut").status(), "success");
  EXPECT_TRUE(ended_as(to_verdict({"resume", "last", "--apply"}), "success"));
  EXPECT_EQ(host("cat f"), "once\n");
}

TEST_F(Continuing, CancellingFreesAServicesPortAndResumingStartsItAgain) {
  define(kService);
  write("index.html", "served");
  script(format(R"({{"calls": [["start_job", {{"command": "sleep 99"}}]]}}, {})", kWait));
  const std::string id = detach_harness({"--publish", "18123:8123"});
  ASSERT_TRUE(eventually([&] { return asked().size() == 2; }) && comes_to(id, "waiting"));
  EXPECT_EQ(host("curl -s 127.0.0.1:18123"), "served");
  EXPECT_EQ(stockade({"cancel", id}).code, 0);
  EXPECT_EQ(try_host("curl -s 127.0.0.1:18123").code, 7);
  EXPECT_EQ(report({"show", id})["status"].text(), "cancelled");

  script(format(R"({{"run": "curl -s 127.0.0.1:8123"}}, {})", kDone));
  EXPECT_TRUE(ended_as(to_verdict({"resume", id}), "success"));
  for (const char* part : {"is gone, among them job1 (sleep 99)", "running again: web"})
    EXPECT_TRUE(contains(heard(0), part));
  EXPECT_TRUE(contains(heard(1), "served"));
}

TEST_F(Continuing, AServiceThatIsNeverReadyEndsTheRunBeforeAnyRequest) {
  define("services.db = {command = 'echo no disk', ready = 'false'}");
  const Outcome outcome = play("");
  EXPECT_TRUE(ended_as(outcome, "error"));
  EXPECT_TRUE(contains(outcome.err, "no disk"));
  EXPECT_TRUE(asked().empty());
}

TEST_F(Continuing, ALostResponseMakesOneJobAtTheServer) {
  add_file(
      "submit.sh",
      format(
          "exec curl -sS -d x -H \"Idempotency-Key: $STOCKADE_IDEMPOTENCY_KEY\" api.test:{}/jobs",
          port_));
  define("typed_tools.submit = {description = 'Submits.', command = ['sh', 'submit.sh']}");
  const std::string submit = R"({"calls": [["submit", {}]]})";
  script(submit);
  const std::string id =
      detach_harness({"--host", "api.test=127.0.0.1", "--allow", "api.test:" + port_});
  ASSERT_TRUE(eventually([&] { return status_at(AT_FDCWD, outside_ + "/jobs").has_value(); }));
  EXPECT_EQ(entries("call", id).size(), 1);
  // Every process in sight is this test's.
  for (const pid_t pid : children_of(1)) {
    if (name_of(pid).starts_with("stockade-sup")) kill(pid, SIGKILL);
  }
  ASSERT_TRUE(comes_to(id, "lost"));

  script(submit + "," + kDone);
  EXPECT_TRUE(ended_as(to_verdict({"resume", id}), "success"));
  EXPECT_TRUE(contains(heard(0), "outcome is unknown"));
  EXPECT_TRUE(contains(heard(1), "job 1 exists"));
  EXPECT_EQ(host("cat ../outside/jobs"), "1");
}

TEST_F(Continuing, TheSameCallHasANewKeyOnceItHasBeenDone) {
  define(kShell);
  play(R"({"run": "test -e f"}, {"run": "touch f"}, {"run": "test -e f"}, {"run": "test -e f"})");
  const Value::Array calls = entries("call");
  EXPECT_EQ(calls.at(0)["key"].text(), calls.at(2)["key"].text());
  EXPECT_NE(calls.at(2)["key"].text(), calls.at(3)["key"].text());
}

TEST_F(Continuing, ACheckpointTiesTheConversationToTheFiles) {
  define("tools = ['shell', 'wait']");
  script(format(R"({{"run": "echo early | tee f"}}, {}, {{"run": "echo later | tee f"}}, {})",
                kWait, kDone));
  const std::string id = detach_harness();
  ASSERT_TRUE(comes_to(id, "waiting"));
  const std::string checkpoint(trim(stockade({"checkpoint", id}).out));
  stockade({"send", id, "go on"});
  EXPECT_TRUE(ended_as(to_verdict({"wait", id}), "success"));

  script(format(R"({{"run": "cat f"}}, {})", kDone));
  EXPECT_TRUE(ended_as(to_verdict({"fork", checkpoint}), "success"));
  EXPECT_TRUE(contains(to_json(asked().at(0)), "echo early"));
  EXPECT_FALSE(contains(to_json(asked().at(0)), "later"));
  EXPECT_TRUE(contains(heard(1), "early"));
}

TEST_F(Continuing, AReplayNeedsNoProviderAndFindsTheFirstDifference) {
  define("tools = ['shell', 'http_get']", "retries = 1\n[[checks]]\nfile_exists = 'made'");
  write("f", "same\nold\n");
  write("../outside/page", "a page");
  const Outcome first = play(
      format(
          R"({{"calls": [["http_get", {{"url": "http://api.test:{}/page"}}]]}}, {{"run": "cat f"}}, {{"say": "early"}}, {{"run": "touch made"}})",
          port_),
      {"--host", "api.test=127.0.0.1", "--allow", "api.test:" + port_});
  EXPECT_TRUE(contains(heard(1), "a page"));
  const Words replay = {"resume", first.result["id"].text(), "--replay"};
  script("");
  EXPECT_TRUE(ended_as(to_verdict(replay), "success"));
  EXPECT_TRUE(report({"audit", "last"})["hosts"].items().empty());
  write("f", "same\nnew\n");
  const Outcome changed = to_verdict(replay);
  EXPECT_EQ(changed.code, 1);
  EXPECT_TRUE(contains(changed.err, "line 2: it was \"old\", and is now \"new\""));
  EXPECT_TRUE(asked().empty());
}

TEST_F(Continuing, AReplayHasTheUsersMessagesToo) {
  define(kShell);
  play("");
  script(R"({"run": "true"}, {"say": "second"})");
  to_verdict({"resume", "last", "--input", "More."});
  EXPECT_TRUE(printed(to_verdict({"resume", "last", "--replay"}), "second\n"));
  EXPECT_EQ(entries("said").at(0)["text"].text(), "Do the job.");
}

}  // namespace
}  // namespace stockade::test
