// sync merges the host's newer work into a task, and --check judges the tree that --apply writes.

#include <unistd.h>

#include "base/json.h"

#include "tests/support/committed.h"

namespace stockade::test {
namespace {

class Sync : public Committed {
 protected:
  std::string history_in(const std::string& id) const {
    return inside(id,
                  "git fsck --no-dangling; git log --no-merges --format=%s | sort | xargs; git "
                  "status --short");
  }
  // The task waits for a line, so that the host can move first.
  Outcome apply_checked(const std::string& check, const std::string& on_host) {
    Child task = start({"--apply", "--check", check}, "echo started; read line; echo task >>f");
    task.await_output("started");
    host(on_host);
    return finish(task, "go\n");
  }
};

TEST_F(Sync, ALiveTaskGetsTheHostsWorkAndIsMeasuredFromThere) {
  host(commit_of("gone"));
  const std::string id = detach({"--git-author"});
  inside(id, "echo task >>f; git commit -qam a; touch mine");
  host(
      "sed -i 1ihost f; git rm -q gone; git commit -qam b; mkdir d; echo x >d/loose; git branch "
      "side");
  EXPECT_TRUE(succeeds({"sync", id}, "deleted   gone"));
  EXPECT_EQ(history_in(id) + inside(id, "grep '[a-z]' f; git branch; echo y >>d/loose"),
            "a b first gone\n?? d/\n?? mine\nhost\ntask\n* main\n  side\n");
  EXPECT_EQ(
      to_json(report({"diff", id})["changes"]),
      R"([{"path":"d/loose","change":"modified"},{"path":"f","change":"modified"},{"path":"mine","change":"added"}])");
  const std::string tip = inside(id, "git rev-parse HEAD");
  EXPECT_TRUE(succeeds({"apply", id}));
  EXPECT_EQ(host("git rev-parse HEAD; cat d/loose"), tip + "x\ny\n");
  host("sed -i s/task/again/ f; git commit -qam c");
  EXPECT_TRUE(succeeds({"sync", id}));
  stockade({"cancel", id});
  EXPECT_TRUE(printed(stockade({"diff", id}), ""));
  EXPECT_TRUE(printed(stockade({"fork", id, "--", "tail", "-1", "f"}), "again\n"));
  EXPECT_TRUE(succeeds({"verify", id}));
  EXPECT_TRUE(refused(stockade({"sync", id}), {"resume --sync"}));
}

TEST_F(Sync, AConflictWritesNothing) {
  const std::string id = detach({"--git-author"});
  inside(id, "echo task >>f");
  host("echo host >>f; " + commit_of("b"));
  EXPECT_TRUE(conflicts({"sync", id}, "f: changed in the task"));
  EXPECT_EQ(history_in(id), "first\n M f\n");
  stockade({"cancel", id});
  EXPECT_TRUE(
      refused(stockade({"resume", "--sync", id, "--", "echo", "ran"}), {"f: changed in the task"}));
  host("git checkout -q f");
  EXPECT_TRUE(
      printed(stockade({"resume", "--sync", id, "--", "tail", "-qn1", "b", "f"}), "b\ntask\n"));
  EXPECT_TRUE(printed(stockade({"diff", id}), "modified  f\n"));
}

TEST_F(Sync, ATaskOnItsOwnBranchHasTheHostsMergedIn) {
  const std::string id = detach({"--git-author"});
  inside(id, "git checkout -q -b work; " + commit_of("a"));
  host(commit_of("b"));
  EXPECT_TRUE(succeeds({"sync", id}));
  EXPECT_EQ(history_in(id) + inside(id, "git log --format=%s main | xargs"),
            "a b first\nb first\n");
  stockade({"cancel", id});
  EXPECT_TRUE(succeeds({"apply", id}));
  EXPECT_EQ(history(), "a b first\n");
}

TEST_F(Sync, WhatIsHiddenOrPrivateStaysOut) {
  host("echo old >private");
  const std::string id = detach({"--hide", "**/*.key", "--private", "private"});
  host("echo canary >late.key; touch plain");
  EXPECT_TRUE(succeeds({"sync", id}));
  EXPECT_EQ(inside(id, "ls | xargs"), "f plain private\n");
  host("echo canary >private");
  EXPECT_TRUE(conflicts({"sync", id}, "private: is private"));
  stockade({"cancel", id});
  EXPECT_EQ(host("grep -rl canary ../state/tasks/*/files || true"), "");
}

TEST_F(Sync, HiddenFilesThatTheHostCommitsAreNotCommittedAsDeleted) {
  host(commit_of("secret1"));
  const std::string id = detach({"--git-author", "--hide", "secret*"});
  host("echo more >>secret1; git add secret1; " + commit_of("secret2"));
  EXPECT_TRUE(succeeds({"sync", id}));
  EXPECT_EQ(inside(id, "ls; echo task >>f; git commit -qam a"), "f\n");
  EXPECT_TRUE(succeeds({"apply", id}));
  EXPECT_EQ(history() + host("git ls-files | xargs"),
            "a first secret1 secret2\nf secret1 secret2\n");
  inside(id, "git rm -q --cached secret2; git commit -qm gone");
  EXPECT_TRUE(succeeds({"apply", id}, "never written"));
  stockade({"cancel", id});
}

TEST_F(Sync, AHostThatHasLeftTheTasksBranchIsRefused) {
  const std::string id = detach({"--git-author"});
  inside(id, commit_of("a"));
  host("git checkout -q -b other");
  EXPECT_TRUE(conflicts({"sync", id}, "another branch"));
  stockade({"cancel", id});
}

TEST_F(Sync, AMergeThatIsNotCheckedOutGetsNoVerdict) {
  Child task = start({"--git-author", "--apply", "--check", "true"},
                     "echo started; read line; " + commit_of("a"));
  task.await_output("started");
  const std::string tip =
      host(commit_of("b") + "git checkout -q -b other HEAD^; git rev-parse main");
  EXPECT_TRUE(contains(finish(task, "go\n").err, "cannot be checked"));
  EXPECT_EQ(host("git rev-parse main"), tip);
}

TEST_F(Sync, TheTaskKeepsItsOwnIgnoredFilesAndCannotOverwriteTheHosts) {
  host("echo out >.git/info/exclude");
  const std::string id = detach({});
  inside(id, "mkdir out; echo task >out/built");
  host("mkdir out; echo host | tee out/other >out/built");
  EXPECT_TRUE(succeeds({"sync", id}));
  EXPECT_EQ(inside(id, "cat out/*"), "task\nhost\n");
  stockade({"cancel", id});
  EXPECT_TRUE(conflicts({"apply", "--ignored", id}, "out/built"));
}

TEST_F(Sync, AHarnessesChecksJudgeTheMergedTreeAndTheSameAnswer) {
  const std::string harness = outside_ + "/harness";
  host("mkdir " + harness);
  write(harness + "/agent.toml",
        "name = 'h'\ncommand = ['sh', '-c', 'echo task >>f; echo started; touch /gate/started; "
        "until test -e /gate/go; do sleep 0.05; done']\n");
  write(harness + "/acceptance.toml",
        "retries = 1\n[[checks]]\nname = 'own'\ncommand = 'grep -q started $STOCKADE_OUTPUT && "
        "test $(grep -c task f) = 1 && ! test -e clash'\n");
  const auto apply_harness = [&](const std::string& on_host) {
    host(format("rm -rf {0}/gate; mkdir {0}/gate", outside_));
    Child task(launch(
        run_line({"--apply", "--write", outside_ + "/gate:/gate", "--input", "x", harness})));
    eventually([&] { return access((outside_ + "/gate/started").c_str(), F_OK) == 0; });
    host(format("{} touch {}/gate/go", on_host, outside_));
    return task.finish();
  };
  const Outcome failed = apply_harness(commit_of("clash"));
  EXPECT_EQ(failed.code, 1);
  EXPECT_TRUE(contains(failed.err, "the check own fails on the merged tree"));
  EXPECT_EQ(history(), "clash first\n");
  host("git reset -q --hard HEAD^");
  const Outcome passed = apply_harness("sed -i 1ihost f;");
  EXPECT_EQ(passed.code, 0) << passed;
  EXPECT_EQ(host("grep '[a-z]' f"), "host\ntask\n");
}

TEST_F(Sync, AVerdictIsGivenAgainOnTheMergedTree) {
  const std::string check = "! { grep -q task f && test -e clash; }";
  const Outcome failed = apply_checked(check, commit_of("clash"));
  EXPECT_EQ(failed.code, 1);
  EXPECT_TRUE(contains(failed.err, "fails on the merged tree"));
  EXPECT_EQ(failed.status(), "verify_failed");
  EXPECT_FALSE(failed.result["applied"].flag() ||
               failed.result["checks"].items().at(0)["passed"].flag());
  EXPECT_EQ(history(), "clash first\n");
  host("git reset -q --hard HEAD^");
  const Outcome passed = apply_checked(check, "sed -i 1ihost f");
  EXPECT_EQ(passed.code, 0) << passed;
  EXPECT_EQ(host("grep '[a-z]' f"), "host\ntask\n");
  EXPECT_EQ(passed.status(), "success");
  EXPECT_TRUE(passed.result["applied"].flag());
  EXPECT_EQ(report({"ps", "--all"})["tasks"].items().size(), 2);
}

TEST_F(Sync, WaitGivesTheVerdictOnTheMergedTree) {
  const std::string id = detach({"--apply", "--check", "test ! -e clash"}, "touch mine; cat");
  host("touch clash");
  try_host(format("echo | {}/stockade attach {}", world().programs, id));
  const Outcome waited = stockade({"wait", "--json", id});
  EXPECT_EQ(waited.code, 1);
  EXPECT_EQ(parse_json(waited.out, "it")["status"].text(), "verify_failed");
}

}  // namespace
}  // namespace stockade::test
