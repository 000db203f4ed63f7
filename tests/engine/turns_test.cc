// Turns: a task's files at each of its model calls, and going back to them.

#include <csignal>

#include "base/json.h"
#include "base/text.h"
#include "tests/support/served.h"

namespace stockade::test {
namespace {

// An agent that Stockade does not know. `step` takes a plain copy of the files, and then calls.
constexpr const char* kOutsideAgent = R"sh(
  ask() { curl -s -o /dev/null -d '{"model": "small", "messages": []}' $OPENAI_BASE_URL/chat/completions; }
  step() { mkdir /copies/$1; cp -a . /copies/$1/work; cp -a /tmp /copies/$1/tmp; ask; }
  list() { (cd $1; find . -mindepth 1 -printf '%p %y %m %l\n' | sort; find . -type f | sort | xargs -r sha256sum); }
  is_at() { test "$(list .; list /tmp)" = "$(list /copies/$1/work; list /copies/$1/tmp)"; }
)sh";

class Turns : public HarnessFixture {
 protected:
  void SetUp() override {
    HarnessFixture::SetUp();
    host("echo old >edited; echo old >gone; mkdir dir ../outside/copies; echo old >dir/file");
    script(join(Words(60, kDone), ","));
  }

  Words keeping(const Words& flags = {}) const {
    return Words{"--keep-turns", "--provider", "local", "--write", outside_ + "/copies:/copies"} +
           flags;
  }
  static std::string agent(const std::string& steps) { return kOutsideAgent + steps; }
  std::string run_agent(const std::string& steps, const Words& flags = {}) {
    const Outcome outcome = run(keeping(flags), agent(steps));
    EXPECT_EQ(outcome.code, 0) << outcome;
    return outcome.result["id"].text();
  }
  Outcome go_on(const char* verb, const std::string& name, const std::string& steps) const {
    return stockade({verb, "--quiet", name, "--", "sh", "-c", agent(steps)});
  }
  testing::AssertionResult matches_copy(const std::string& id, int turn) const {
    return printed(go_on("fork", format("{}@{}", id, turn), format("is_at {}", turn)), "")
           << " at turn " << turn;
  }

  Value::Array turns(const std::string& id) const { return report({"turns", id})["turns"].items(); }
  static std::string changes_in(const Value& listed) {
    Words words;
    for (const Value& change : listed["changes"].items())
      words.push_back(change["change"].text() + " " + change["path"].text());
    return join(words, ", ");
  }
  int stored_layers() const { return std::stoi(host("ls ../state/layers | wc -l")); }

  static constexpr const char* kThreeSteps =
      "step 1; echo new >edited; echo new >added; rm gone; echo note >/tmp/note;"
      "step 2; mv dir moved; chmod 700 added; ln -s added link; rm /tmp/note;"
      "step 3; echo last >added";
};

TEST_F(Turns, EachIsWhatTheAgentHadWhenItCalled) {
  for (const Words& flags : {Words(), Words{"--disk", "16M"}}) {
    host("rm -rf ../outside/copies/*");
    const std::string id = run_agent(kThreeSteps, flags);
    for (int turn = 1; turn <= 3; ++turn) {
      EXPECT_TRUE(matches_copy(id, turn));
      host(format("rm -rf ../got; {} cp {}@{}:. ../got; diff -r ../got ../outside/copies/{}/work",
                  world().stockade(), id, turn, turn));
    }
    EXPECT_EQ(go_on("fork", id + "@2", "is_at 3").code, 1);
    EXPECT_EQ(stockade({"verify", id}).code, 0);
  }
}

TEST_F(Turns, TheListSaysWhatFollowedEachCall) {
  write("../outside/page", "hello");
  const std::string place = "api.test:" + port_;
  const std::string id = run_agent(
      format("ask; echo new >edited; rm gone; git init -q; ask; ask; curl -s -o got {}/", place),
      {"--host", "api.test=127.0.0.1", "--allow", place});
  const Value::Array listed = turns(id);
  ASSERT_EQ(listed.size(), 3);
  EXPECT_EQ(changes_in(listed[0]), "modified edited, deleted gone");
  EXPECT_EQ(changes_in(listed[1]), "");
  EXPECT_EQ(changes_in(listed[2]), "added got");
  EXPECT_TRUE(contains(to_json(listed[0]["programs"]), "/git\""));
  EXPECT_FALSE(contains(to_json(listed[1]["programs"]), "/git\""));
  EXPECT_EQ(listed[1]["hosts"].texts(), Words());
  EXPECT_EQ(listed[2]["hosts"].texts(), Words{place});
  EXPECT_EQ(listed[2]["turn"].integer(), 3);
  EXPECT_LT(listed[0]["time"].text(), listed[1]["time"].text());
  EXPECT_DOUBLE_EQ(listed[0]["cost"].number(), (30 * 1 + 10 * 2) / 1e6);
  for (const char* part : {"turn 3", "  deleted   gone\n", "git", "  reached   api.test"})
    EXPECT_TRUE(contains(stockade({"turns", id}).out, part));
}

TEST_F(Turns, OneIsTakenWhereverACheckpointIs) {
  const std::string id = run_agent(kThreeSteps);
  EXPECT_EQ(changes_in(report({"diff", id + "@1"})), "");
  EXPECT_EQ(changes_in(report({"diff", "last@2"})), "added added, modified edited, deleted gone");
  EXPECT_EQ(changes_in(report({"diff", id, "--from", id + "@3"})), "modified added");
  host(
      format("cp -a ../outside/copies/2/work ../step; {} diff --patch {}@3 --from {}@2 >../patch;"
             "cd ../step; git apply ../patch; diff -r . ../outside/copies/3/work",
             world().stockade(), id, id));

  EXPECT_TRUE(printed(go_on("resume", id + "@2", "cat added; echo fork >added"), "new\n"));
  EXPECT_EQ(report({"show", "last"})["parent"].text(), id);
  EXPECT_TRUE(printed(go_on("fork", id, "cat added"), "last\n"));

  EXPECT_EQ(stockade({"apply", "--dry-run", id + "@3"}).code, 0);
  EXPECT_EQ(stockade({"apply", id + "@2"}).code, 0);
  host("diff -r . ../outside/copies/2/work");
  EXPECT_TRUE(contains(host(format("cat ../state/tasks/{}/journals/*", id)), "\"turn\":2"));
  EXPECT_EQ(stockade({"verify", id}).code, 0);
  EXPECT_TRUE(report({"ps", "--checkpoints"})["tasks"].items().empty());

  const std::string checkpoint = report({"checkpoint", id + "@3"})["id"].text();
  EXPECT_EQ(stockade({"rm", id}).code, 0);
  EXPECT_TRUE(printed(go_on("fork", checkpoint, "is_at 3"), ""));
}

TEST_F(Turns, ABadNameIsRefusedWithTheReason) {
  const std::string id = run_agent("ask");
  for (const char* number : {"0", "-1", "", "one", "1@1", "99999999999999999999"})
    EXPECT_TRUE(refused(stockade({"diff", id + "@" + number}), {"a turn is a number, from 1"}));
  EXPECT_TRUE(refused(go_on("fork", id + "@2", "true"), {"has made 1 model call"}));
  for (const char* verb : {"show", "rm", "logs", "turns", "audit", "cancel"})
    EXPECT_TRUE(refused(stockade({verb, id + "@1"}), {"names a turn"})) << verb;
  EXPECT_TRUE(refused(stockade({"cp", "edited", id + "@1:/tmp"}), {"names a turn"}));
  EXPECT_TRUE(printed(go_on("fork", id + "@1", "true"), ""));
}

TEST_F(Turns, TheyAreNumberedThroughEveryRun) {
  const std::string id = run({"--provider", "local"}, agent("ask")).result["id"].text();
  EXPECT_TRUE(refused(stockade({"diff", id + "@1"}), {"--keep-turns"}));
  EXPECT_TRUE(contains(stockade({"turns", id}).err, "--keep-turns"));
  EXPECT_EQ(stockade(Words{"resume", id} + keeping() +
                     Words{"--", "sh", "-c", agent("echo 2 >edited; step 2; rm gone")})
                .code,
            0);
  EXPECT_TRUE(printed(go_on("resume", id, "echo 3 >/tmp/added; step 3; rm -r dir"), ""));
  const Value::Array listed = turns(id);
  ASSERT_EQ(listed.size(), 3);
  EXPECT_FALSE(listed[0]["kept"].flag());
  EXPECT_EQ(changes_in(listed[1]), "deleted gone");
  EXPECT_TRUE(matches_copy(id, 2));
  EXPECT_TRUE(matches_copy(id, 3));
}

TEST_F(Turns, CallsThatAreMadeTogetherGetOneEach) {
  const std::string id = run_agent("for n in $(seq 8); do (touch made-$n; ask) & done; wait");
  const Value::Array listed = turns(id);
  ASSERT_EQ(listed.size(), 8);
  for (const Value& turn : listed) EXPECT_TRUE(turn["kept"].flag());
  EXPECT_EQ(asked().size(), 8);
  EXPECT_EQ(report({"diff", id + "@8"})["changes"].items().size(), 8);
}

TEST_F(Turns, OnlyChangesAreStoredAndTheyGoWithTheTask) {
  run({}, "true");
  const int of_base = stored_layers();
  run_agent("echo new >edited; ask");
  const int of_one_turn = stored_layers() - of_base;
  run_agent("echo new >edited; for n in $(seq 10); do ask; done");
  EXPECT_EQ(stored_layers(), of_base + 2 * of_one_turn);

  const std::string busy = run_agent(
      "head -c 4M /dev/urandom >big; for n in $(seq 24); do echo $n >file-$((n % 5)); "
      "rm -f file-$(((n + 2) % 5)); case $n in 3|13|24) step $n;; *) ask; esac; done");
  EXPECT_LT(std::stoi(host("du -sm ../state/layers")), 8);
  EXPECT_EQ(stockade({"gc"}).code, 0);
  for (const int turn : {3, 13, 24}) EXPECT_TRUE(matches_copy(busy, turn));
  for (const Value report = this->report({"ps", "--all"});
       const Value& task : report["tasks"].items())
    EXPECT_EQ(stockade({"rm", task["id"].text()}).code, 0);
  EXPECT_EQ(stored_layers(), of_base);
}

TEST_F(Turns, ThoseOfALiveTaskOutlastItsCheckpointsAndItsSupervisor) {
  const std::string id = detach(keeping());
  const auto in_task = [&](const std::string& steps) {
    return stockade({"exec", id, "--", "sh", "-c", agent(steps)});
  };
  EXPECT_TRUE(printed(in_task("echo 1 >edited; step 1; echo 2 >added"), ""));
  EXPECT_EQ(changes_in(turns(id).at(0)), "added added");
  for (int count = 0; count < 10; ++count) {
    in_task(format("echo {} >>added", count));
    EXPECT_EQ(stockade({"rm", report({"checkpoint", id})["id"].text()}).code, 0);
  }
  EXPECT_TRUE(printed(in_task("step 2; rm added"), ""));
  EXPECT_TRUE(matches_copy(id, 1));
  EXPECT_EQ(stockade({"apply", id + "@1"}).code, 0);
  host("diff -r . ../outside/copies/1/work");

  const std::string holder =
      host(format("grep -w $(stat -c %i ../state/live/{}) /proc/locks | awk '{{print $5}}'", id));
  ASSERT_EQ(name_of(std::stoi(holder)).substr(0, 12), "stockade-sup");
  kill(std::stoi(holder), SIGKILL);
  EXPECT_TRUE(comes_to(id, "lost"));
  EXPECT_TRUE(matches_copy(id, 2));
}

TEST_F(Turns, OneThatCannotBeKeptHoldsUpNothing) {
  const Outcome outcome =
      run(keeping(), agent("step 1; echo new >edited; mkdir -p /tmp/$(seq -s/ 300); ask;"
                           "rm -r /tmp/1; step 3; echo went on"));
  EXPECT_TRUE(printed(outcome, "went on\n"));
  EXPECT_TRUE(contains(to_json(outcome.result["warnings"]), "could not be kept; turn 2"));
  const std::string id = outcome.result["id"].text();
  EXPECT_EQ(asked().size(), 3);
  EXPECT_EQ(changes_in(turns(id).at(0)), "modified edited");
  EXPECT_TRUE(contains(stockade({"turns", id}).out, "not kept"));
  EXPECT_TRUE(refused(stockade({"diff", id + "@2"}), {"was not kept"}));
  EXPECT_TRUE(matches_copy(id, 3));
}

// The test holds the lock that a snapshot needs, so the task stays frozen in the middle of one.
TEST_F(Turns, ACallWaitsForItsSnapshotButACancelDoesNot) {
  const std::string id = detach(keeping(), agent("ask; until test -e /copies/go; do sleep 0.05; "
                                                 "done; echo new >added; ask"));
  ASSERT_TRUE(eventually([&] { return asked().size() == 1; }));
  Fd held = open_at(AT_FDCWD, format("{}/tasks/{}/files", records(), id), O_RDONLY);
  ASSERT_TRUE(lock(held.get(), LOCK_SH));
  write("../outside/copies/go", "");
  ASSERT_TRUE(eventually([&] { return contains(record_file("journal.jsonl", id), "\"turn\":1"); }));
  ASSERT_TRUE(eventually([&] {
    return host(format("grep -c '\"model_call\"' ../state/tasks/{}/journal.jsonl", id)) == "2\n";
  }));
  Child cancel(launch({world().stockade(), "cancel", "--grace", "0", id}));
  EXPECT_TRUE(eventually([&] {
    return contains(read_file(AT_FDCWD, format("{}/tasks/{}/journal.jsonl", records(), id)),
                    "\"to\":\"cancelled\"");
  }));
  held.close();
  EXPECT_EQ(cancel.finish().code, 0);
  EXPECT_EQ(asked().size(), 1);
  EXPECT_EQ(turns(id).at(1)["error"].text(), "the task ended first");
  EXPECT_EQ(changes_in(turns(id).at(0)), "added added");
}

TEST_F(Turns, GoingBackUndoesNoOpenOfAPrivateFileAndNoRevocation) {
  write("../outside/page", "hello");
  const std::string place = "api.test:" + port_;
  const std::string fetch = format("curl -sf {}/", place);
  const Words flags = {"--host", "api.test=127.0.0.1", "--allow", place, "--private", "gone"};
  EXPECT_TRUE(printed(go_on("fork", run_agent("ask", flags) + "@1", fetch), "hello"));
  const std::string opener = run_agent("ask; cat gone", flags);
  EXPECT_NE(go_on("fork", opener + "@1", fetch).code, 0);
  EXPECT_NE(go_on("fork", report({"checkpoint", opener + "@1"})["id"].text(), fetch).code, 0);

  const std::string plain = run_agent("ask", {"--host", "api.test=127.0.0.1", "--allow", place});
  EXPECT_TRUE(
      printed(stockade({"resume", plain, "--private", "gone", "--", "cat", "gone"}), "old\n"));
  EXPECT_NE(go_on("fork", plain + "@1", fetch).code, 0);

  const std::string id = detach(keeping(flags), agent("ask; sleep 100"));
  ASSERT_TRUE(eventually([&] { return asked().size() == 4; }));
  EXPECT_TRUE(printed(go_on("fork", id + "@1", fetch), "hello"));
  EXPECT_EQ(stockade({"revoke", id, place}).code, 0);
  EXPECT_NE(go_on("fork", id + "@1", fetch).code, 0);
  stockade({"cancel", "--grace", "0", id});
}

TEST_F(Turns, AForkHidesTheCredentialsThatTheTurnHadNoVersionOf) {
  const std::string id = run_agent("ask; echo TOKEN=own >.env; ask");
  write(".env", "TOKEN=canary-of-the-host\n");
  const Outcome before = stockade({"fork", id + "@1", "--", "cat", ".env"});
  EXPECT_EQ(before.code, 1);
  EXPECT_TRUE(contains(before.err, "credential files were hidden"));
  EXPECT_TRUE(printed(go_on("fork", id + "@2", "cat .env"), "TOKEN=own\n"));
}

TEST_F(Turns, AKeyTellsOneFromAnother) {
  const std::string id = run_agent("ask; ask");
  const auto fork = [&](const char* turn) {
    return stockade({"fork", "--key", "k", id + turn, "--", "true"});
  };
  EXPECT_EQ(fork("@1").code, 0);
  EXPECT_EQ(fork("@1").code, 0);
  EXPECT_TRUE(refused(fork("@2"), {"key"}));
}

TEST_F(Turns, TheBuiltInLoopGoesBackWithItsConversation) {
  define("tools = ['shell']");
  const std::string id = play(R"({"run": "echo one >a"}, {"run": "seq 900 | tee a"},
              {"status": 400, "body": "prompt is too long"}, {"say": "the gist"})",
                              {"--keep-turns"})
                             .result["id"]
                             .text();
  Value::Array original = asked();
  script(R"({"run": "echo three >a"}, {"say": "done"})");
  EXPECT_TRUE(ended_as(to_verdict({"resume", id, "--input", "And now?"}), "success"));
  for (const Value& request : asked()) original.push_back(request);
  ASSERT_EQ(original.size(), 7);

  // The fourth call asks for the summary. A fork adds only that the sandbox was restarted.
  for (const int turn : {1, 2, 5, 7}) {
    script(kDone);
    EXPECT_TRUE(ended_as(to_verdict({"fork", format("{}@{}", id, turn)}), "success"));
    Value::Array messages = asked().at(0)["messages"].items();
    EXPECT_TRUE(contains(to_json(messages.back()), "The sandbox was restarted"));
    messages.pop_back();
    EXPECT_EQ(to_json(messages), to_json(original.at(turn - 1)["messages"])) << turn;
  }
  EXPECT_TRUE(printed(go_on("fork", id + "@2", "cat a"), "one\n"));
  EXPECT_TRUE(printed(go_on("fork", id + "@7", "cat a"), "three\n"));
}

TEST_F(Turns, OneBecomesAnImage) {
  const std::string ask =
      R"(wget -qO /dev/null --post-data '{"model": "small"}' $OPENAI_BASE_URL/chat/completions)";
  host(
      format("mkdir -p ../root/bin; cp /bin/busybox ../root/bin; cd ../root;"
             "for name in sh cat wget; do ln -s busybox bin/$name; done;"
             "tar --owner=0 --group=0 -cf ../root.tar bin; {} image import ../root.tar plain",
             world().stockade()));
  const Outcome outcome =
      run({"--keep-turns", "--provider", "local", "--image", "plain", "--user", "root"},
          format("echo early >/note; {}; echo late >/note", ask));
  ASSERT_EQ(outcome.code, 0) << outcome;
  EXPECT_EQ(stockade({"image", "commit", "last@1", "early"}).code, 0);
  EXPECT_TRUE(printed(go_on("fork", "last@1", "cat /note"), "early\n"));
  EXPECT_TRUE(printed(run({"--image", "early"}, "cat /note"), "early\n"));
}

class RootTurns : public Turns {};

TEST_F(RootTurns, AFullDiskCostsATurnAndNotTheTask) {
  write("agent.sh", agent("ask; head -c 24M /dev/zero >big; ask; rm big; ask; echo went on"));
  const std::string output = host(format(
      R"sh(mkdir ../small; unshare --mount sh -ec 'mount -t tmpfs -o size=64M,mode=700 none ../small
        cp ../state/config.toml ../small; export STOCKADE_HOME=$PWD/../small
        $S --keep-turns --provider local -- sh agent.sh 2>&1
        {} turns --json last | jq -c "[.turns[].kept]"')sh",
      world().stockade()));
  for (const char* part : {"went on", "turn 2: a copy needs", "[true,false,true]"})
    EXPECT_TRUE(contains(output, part));
}

class ServedTurns : public Served {};

TEST_F(ServedTurns, AnOperatorListsAndForksThem) {
  configure("[callers.ann]\nproviders = ['local']");
  script(join(Words(2, kDone), ","));
  write("agent.sh", std::string(kOutsideAgent) + "echo 1 >a; ask; echo 2 >a; ask");
  const char* policy = "'policy': {'providers': ['local'], 'files': {'keep_turns': true}}";
  const std::string id = create(
      format("{{'command': ['sh', 'agent.sh'], 'workspace': '{}', {}}}", workspace_, policy));
  await(id);
  const Value listed = call(format("GET /v1/tasks/{}/turns", id)).json();
  EXPECT_EQ(to_json(listed), to_json(report({"turns", id})));
  EXPECT_EQ(listed["turns"].items().at(0)["changes"].items().size(), 1);
  const std::string diff = format("GET /v1/tasks/{}/diff?patch=true&", id);
  EXPECT_TRUE(answered(call(diff + "turn=1"), 200, "+1"));
  EXPECT_TRUE(answered(call(diff + "turn=2&from_turn=1"), 200, "-1\\n+2"));
  const std::string request = format("{{'fork': '{}@1', 'command': ['cat', 'a']}}", id);
  const std::string fork = create(request);
  await(fork);
  EXPECT_EQ(call(format("GET /v1/tasks/{}/output", fork)).text, "1\n");
  EXPECT_TRUE(answered(call("POST /v1/tasks", format("{{'fork': '{}@3'}}", id)), 422, "2 model"));

  const Words ann = as("ann");
  EXPECT_TRUE(answered(call("POST /v1/tasks", request, ann), 404));
  EXPECT_TRUE(answered(call(format("GET /v1/tasks/{}/turns", id), "", ann), 404));
  EXPECT_TRUE(answered(call("POST /v1/tasks", format("{{{}}}", policy), ann), 403, "keep_turns"));
}

}  // namespace
}  // namespace stockade::test
