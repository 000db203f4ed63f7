// Grants that come and go while a task runs, and `why`.

#include "tests/support/origin.h"

namespace stockade::test {
namespace {

class Asking : public Sites {
 protected:
  Value await_request() const {
    Value::Array open;
    EXPECT_TRUE(
        eventually([&] { return !(open = report({"requests"})["requests"].items()).empty(); }));
    return open.at(0);
  }
  std::string output_of(const std::string& id) const {
    stockade({"wait", id});
    return stockade({"logs", id}).out;
  }
};

TEST_F(Asking, TheOperatorAnswersOnceForAHost) {
  const std::string id =
      detach(mapped({"--ask"}), "curl -s $HTTP & curl -s $HTTP; wait; curl -s $HTTP $HTTPS $HTTPS");
  const Value first = await_request();
  EXPECT_EQ(first["target"].text(), "api.test:" + http_port_);
  EXPECT_EQ(report({"show", id})["status"].text(), "waiting");
  EXPECT_TRUE(contains(report({"show", id})["waiting_for"].text(), "api.test"));
  EXPECT_TRUE(printed(stockade({"exec", id, "--", "echo", "alive"}), "alive\n"));
  EXPECT_TRUE(seen().empty());
  EXPECT_EQ(stockade({"grant", first["id"].text()}).code, 0);
  EXPECT_EQ(stockade({"deny", first["id"].text()}).code, 1);
  EXPECT_EQ(stockade({"deny", await_request()["id"].text()}).code, 0);
  EXPECT_EQ(output_of(id), "hello\nhello\nhello\n");
  EXPECT_EQ(events("question").size(), 2);
  EXPECT_TRUE(contains(events("grant").at(0)["by"].text(), format("uid {}", getuid())));
  EXPECT_EQ(stockade({"verify", id}).code, 0);
}

TEST_F(Asking, ARuleAsksAboutEachRequestHoweverItIsSpelled) {
  const char* rules =
      "[[network.rules]]\nhost = 'api.test'\n[[network.rules]]\nhost = 'api.test'\npaths = "
      "['/deploy']\nask = true";
  const std::string id =
      detach(with_policy(rules), "curl -sf $HTTPS/other $HTTPS/deploy $HTTPS//%44eploy/");
  stockade({"grant", await_request()["id"].text()});
  const Value second = await_request();
  EXPECT_EQ(second["target"].text(), format("GET api.test:{}//%44eploy/", https_port_));
  stockade({"deny", second["id"].text()});
  EXPECT_EQ(output_of(id), "hello\nhello\n");
}

TEST_F(Asking, NobodyOrNoAnswerIsADenial) {
  EXPECT_TRUE(was_denied(run(mapped({"--ask"}), "curl -s $HTTP"), "nobody to ask"));
  EXPECT_TRUE(was_denied(run(mapped({"--ask"}), "curl -sm 1 $HTTP"), "task ended"));
  const std::string id = detach(mapped({"--ask", "--ask-time", "200ms"}), "curl -s $HTTP");
  EXPECT_TRUE(contains(stockade({"wait", id}).err, "no answer in time"));
  const std::string cancelled = detach(mapped({"--ask"}), "curl -s $HTTP");
  await_request();
  stockade({"cancel", cancelled});
  EXPECT_EQ(report({"show", cancelled})["status"].text(), "cancelled");
  EXPECT_TRUE(seen().empty());
}

TEST_F(Asking, RevokingClosesWhatIsOpen) {
  for (const Words& flags : {Words{}, Words{"--inspect"}}) {
    const std::string id = detach(
        granted(flags), "curl -sN $HTTPS/silent?90 || echo broke; curl -s $HTTP || echo denied");
    EXPECT_TRUE(eventually([&] { return contains(stockade({"logs", id}).out, "one"); }));
    EXPECT_EQ(stockade({"revoke", id, "other.test"}).code, 1);
    EXPECT_EQ(report({"show", id})["status"].text(), "running");
    EXPECT_EQ(stockade({"revoke", id, "api.test"}).code, 0);
    EXPECT_EQ(output_of(id), "data: one\n\nbroke\ndenied\n");
    EXPECT_EQ(events("revoke").size(), 2);
  }
}

class Revoking : public Asking {
 protected:
  // A live task that has had api.test revoked, and still has other.test.
  std::string start_and_revoke() const {
    std::string id = detach(granted({"--allow", "other.test:*"}));
    EXPECT_EQ(stockade({"revoke", id, "api.test"}).code, 0);
    return id;
  }
  Outcome connect_or_throw(const Words& how) const {
    return stockade(
        how + Words{"--", "sh", "-c",
                    format("for h in api other; do curl -so /dev/null $h.test:{} && echo $h; done",
                           http_port_)});
  }
};

TEST_F(Revoking, ItHoldsInForksCheckpointsAndResumedRuns) {
  const std::string id = start_and_revoke();
  const std::string checkpoint = report({"checkpoint", id})["id"].text();
  const Outcome forked = connect_or_throw({"fork", "--name", "child", id});
  EXPECT_TRUE(printed(forked, "other\n"));
  EXPECT_TRUE(contains(forked.err, "--regrant api.test"));
  stockade({"cancel", id});
  EXPECT_TRUE(printed(connect_or_throw({"resume", id}), "other\n"));
  EXPECT_TRUE(
      printed(connect_or_throw({"resume", "--allow", "api.test:*", "--ask", id}), "other\n"));
  EXPECT_EQ(stockade({"rm", id}).code, 0);
  EXPECT_TRUE(printed(connect_or_throw({"fork", checkpoint}), "other\n"));
  EXPECT_TRUE(printed(connect_or_throw({"resume", "child"}), "other\n"));
  EXPECT_TRUE(
      printed(connect_or_throw({"fork", report({"checkpoint", "child"})["id"].text()}), "other\n"));
  EXPECT_EQ(stockade({"verify", "child"}).code, 0);
}

TEST_F(Revoking, OnlyRegrantLiftsItAndOnlyForThatRunsLine) {
  const std::string id = start_and_revoke();
  stockade({"cancel", id});
  EXPECT_TRUE(refused(connect_or_throw({"fork", "--regrant", "other.test", id}),
                      {"--regrant", "api.test"}));
  EXPECT_TRUE(printed(connect_or_throw({"fork", "--regrant", "api.test", "--name", "child", id}),
                      "api\nother\n"));
  EXPECT_TRUE(printed(connect_or_throw({"resume", "child"}), "api\nother\n"));
  EXPECT_TRUE(printed(connect_or_throw({"resume", id}), "other\n"));
  EXPECT_TRUE(printed(connect_or_throw({"resume", "--regrant", "*.test", id}), "api\nother\n"));
  EXPECT_TRUE(printed(connect_or_throw({"resume", id}), "api\nother\n"));
}

TEST_F(Revoking, ItOutlivesTheSupervisor) {
  Child task = start(granted({"--allow", "other.test:*"}), "echo ready; sleep 99");
  task.await_output("ready");
  const std::string id = report({"show", "last"})["id"].text();
  EXPECT_EQ(stockade({"revoke", id, "api.test"}).code, 0);
  kill(children_of(task.pid()).at(0), SIGKILL);
  EXPECT_EQ(finish(task).status(), "lost");
  EXPECT_TRUE(printed(connect_or_throw({"fork", id}), "other\n"));
  EXPECT_TRUE(printed(connect_or_throw({"resume", id}), "other\n"));
}

// The first release wrote no list of revocations at the start of a journal.
TEST_F(Revoking, ItIsFoundInTheAncestorsOfATaskWithoutTheList) {
  const std::string id = detach(granted({"--allow", "other.test:*"}));
  const std::string before = report({"checkpoint", id})["id"].text();
  stockade({"revoke", id, "api.test"});
  stockade({"fork", "--name", "child", report({"checkpoint", id})["id"].text(), "--", "true"});
  stockade({"cancel", id});
  host(R"(sed -i -E '1s/,"revoked":\[[^]]*\]//' ../state/tasks/*/journal.jsonl
          ! grep -q '"revoked"' ../state/tasks/*/journal.jsonl)");
  EXPECT_TRUE(printed(connect_or_throw({"fork", "child"}), "other\n"));
  EXPECT_TRUE(printed(connect_or_throw({"resume", id}), "other\n"));
  EXPECT_TRUE(printed(connect_or_throw({"fork", before}), "api\nother\n"));
}

TEST_F(Asking, ADeniedQuestionIsAskedAgainInALaterRun) {
  const std::string id = detach(mapped({"--ask"}), "curl -s $HTTP");
  stockade({"deny", await_request()["id"].text()});
  stockade({"wait", id});
  stockade({"resume", "--detach", id});
  const Value again = await_request();
  EXPECT_TRUE(seen().empty());
  stockade({"grant", again["id"].text()});
  EXPECT_EQ(output_of(id), "hello\n");
}

TEST_F(Asking, ASetUpsGrantsAndProcessesEndWithIt) {
  const Words flags = mapped(
      {"--setup-allow", "api.test:*", "--setup",
       "curl -s $HTTP | tee got; cat; getent hosts api.test >address; setsid tail -f /dev/null &"});
  const std::string script =
      format("cat got -; ! grep -q tail /proc/*/comm && ! curl -s $(cut -d' ' -f1 address):{}",
             http_port_);
  const Outcome outcome = run(flags, script, "input\n");
  EXPECT_TRUE(printed(outcome, "hello\ninput\n"));
  EXPECT_TRUE(contains(outcome.err, "hello\n"));
  EXPECT_TRUE(was_denied(outcome, "not granted"));
  EXPECT_TRUE(printed(stockade({"resume", "last", "--", "cat", "got"}), "hello\n"));
  EXPECT_EQ(seen().size(), 1);

  const std::string id = detach(flags);
  EXPECT_TRUE(printed(stockade({"exec", id, "--", "sh", "-c", script}), "hello\n"));
  stockade({"cancel", id});
}

TEST_F(Asking, SlipsInAPolicyAreNamed) {
  EXPECT_TRUE(contains(run(mapped({"--setup", "curl -s $HTTP; true"}), "true").err,
                       "--setup-allow api.test"));
  EXPECT_TRUE(contains(run({"--setup-allow", "api.test"}, "true").err, "without setup.command"));
  EXPECT_TRUE(contains(run(with_policy("network.rules = [{host = 'api.tset'}]"), "true").err,
                       "api.tset has a rule"));
  EXPECT_TRUE(contains(stockade({"validate", "../policy.toml"}).err, "api.tset has a rule"));
  EXPECT_FALSE(contains(run(with_policy("network.rules = [{host = 'api.test'}]"), "true").err,
                        "has a rule"));
}

TEST_F(Asking, ASetUpThatFailsOrOverrunsStartsNothing) {
  const Outcome failed = run({"--setup", "test -e tried || { touch tried; exit 3; }"}, "echo ran");
  EXPECT_EQ(failed.status(), "error");
  EXPECT_EQ(failed.out, "");
  EXPECT_TRUE(contains(failed.err, "the set-up failed: the command exited with 3"));
  EXPECT_TRUE(printed(stockade({"resume", "last"}), "ran\n"));
  EXPECT_EQ(run({"--setup", "sleep 99", "--time", "1"}, "echo ran").code, 124);
  EXPECT_EQ(run({"--setup", "false", "--detach"}, "echo ran").code, 125);
}

using Why = Scratch;

TEST_F(Why, ItNamesTheRuleThatDecides) {
  write("../policy.toml", R"(
    files = {hide = ["secrets/**"], read = ["../outside:/data"]}
    [network]
    allow = ["*.example.org"]
    deny = ["bad.example.org"]
    rules = [{host = "api.example.org", methods = ["GET"], paths = ["/repos/**"]}])");
  const std::vector<std::tuple<Words, int, std::string>> cases = {
      {{"www.example.org"}, 0, "network.allow grants *.example.org:443"},
      {{"www.example.org:22"}, 1, "cure: --allow www.example.org:22"},
      {{"BAD.example.org."}, 1, "network.deny denies bad.example.org"},
      {{"https://api.example.org/repos/a"}, 0, "lists GET /repos/**"},
      {{"post", "https://api.example.org/repos/a"}, 1, "no rule"},
      {{"--allow", "*", "169.254.169.254"}, 1, "not granted"},
      {{"--ask", "other.test"}, 1, "asks about"},
      {{"./src/a.py"}, 0, "files.workspace"},
      {{"secrets/key"}, 1, "files.hide hides secrets/**"},
      {{"/data/a"}, 0, "files.read"},
      {{"/usr/bin/git"}, 0, "system"},
      {{"/etc/shadow"}, 1, "cure: --read /etc/shadow"},
      {{"~/.ssh/id_rsa"}, 1, "home"},
      {{state_ + "/tasks"}, 1, "Stockade's own"},
      {{"openat"}, 0, "allow-list"},
      {{"mount"}, 1, "--nested"},
      {{"POST", "bad.example.org/upload"}, 125, "https://"},
      {{"a b"}, 125, "not a host"}};
  for (const auto& [words, code, part] : cases) {
    const Outcome outcome = stockade(Words{"why", "--policy", "../policy.toml"} + words);
    EXPECT_EQ(outcome.code, code) << outcome;
    EXPECT_TRUE(contains(outcome.all(), part));
  }
  EXPECT_EQ(report({"why", "read"})["decision"].text(), "allow");
  EXPECT_EQ(host("ls .."), "home\noutside\npolicy.toml\nworkspace\n");
}

}  // namespace
}  // namespace stockade::test
