// undo takes an apply back, and keeps what was done since.

#include <algorithm>

#include "tests/support/committed.h"

namespace stockade::test {
namespace {

using Undo = Committed;

TEST_F(Undo, ThreeTasksApplyInAnyOrderAndAreThenUndone) {
  Words ids;
  for (int line : {4, 9, 14})
    ids.push_back(
        detach({"--git-author"}, format("sed -i {0}s/$/x/ f; git add f; {1} touch loose{0}", line,
                                        commit_of(format("t{}", line)))));
  host("sed -i 1ihost f; git commit -qam b; echo staged >>f; git add f; echo x >loose");
  for (const std::string& id : ids) stockade({"wait", id});
  const std::string start = state();
  std::ranges::sort(ids);
  do {
    for (const std::string& id : ids) ASSERT_TRUE(succeeds({"apply", id}));
    EXPECT_EQ(history() + host("grep -c '[a-z]' f"),
              "b first t14 t4 t9\nM  f\n?? loose\n?? loose14\n?? loose4\n?? loose9\n5\n");
    EXPECT_TRUE(refused(stockade({"undo", ids[0]}), {ids[2], "undo that one first"}));
    for (auto id = ids.rbegin(); id != ids.rend(); ++id)
      EXPECT_EQ(report({"undo"})["task"].text(), *id);
    ASSERT_EQ(state(), start);
  } while (std::ranges::next_permutation(ids).found);
  EXPECT_TRUE(refused(stockade({"undo"}), {"no apply"}));
  EXPECT_EQ(report({"status"})["tasks"].items().size(), 3);
  EXPECT_TRUE(succeeds({"verify", ids[0]}));
}

TEST_F(Undo, LaterEditsAreKeptAndNeverOverwritten) {
  const std::string id = ended("echo task >>f; mkdir d; echo x >d/new");
  for (const char* edit : {"sed -i s/task/mine/ f", "rm f", "echo more >>d/new"}) {
    EXPECT_TRUE(succeeds({"apply", id}));
    host(format("cp -a f d ../outside; {}", edit));
    EXPECT_TRUE(conflicts({"undo"}, "since the apply")) << edit;
    host("cp -a ../outside/* .; sed -i 1ihost f; touch d/mine");
    EXPECT_TRUE(succeeds({"undo", "--dry-run"}, "deleted   d/new"));
    EXPECT_TRUE(succeeds({"undo"}));
    EXPECT_EQ(host("grep '[a-z]' f; ls d; rm -r d ../outside/*; git checkout -q f"),
              "host\nmine\n");
  }
}

TEST_F(Undo, ARefThatHasMovedSinceStopsIt) {
  EXPECT_TRUE(succeeds({"apply", ended(commit_of("a"))}));
  host(commit_of("b"));
  EXPECT_TRUE(conflicts({"undo"}, "refs/heads/main: has moved"));
  host("git reset -q --hard HEAD^; git checkout -q -b other");
  EXPECT_TRUE(conflicts({"undo"}, "HEAD: has moved"));
  host(
      "git commit -q --allow-empty -m c; git checkout -q main; git merge -q --no-ff --no-commit "
      "other");
  EXPECT_TRUE(conflicts({"undo"}, "in progress"));
  host("git merge --abort");
  EXPECT_TRUE(succeeds({"undo"}));
  EXPECT_EQ(history(), "first\n");
}

TEST_F(Undo, WhatWasDeletedComesBackWithItsAccessThoughTheTaskHasGone) {
  host(
      "rm -rf .git; mkdir -p d/e; head -c 20M /dev/urandom >d/large; ln -s f l; chmod 640 f; "
      "setfacl -m g::-,u:4002:r f d/e");
  const std::string before = tree(workspace_) + host("getfacl -n f d/e");
  const std::string id = ended("rm -r d f l; mkdir f; echo x >d", {"--apply"});
  EXPECT_TRUE(succeeds({"rm", id}));
  directory_ = workspace_ + "/f";
  EXPECT_TRUE(succeeds({"undo"}));
  directory_ = workspace_;
  EXPECT_EQ(tree(workspace_) + host("getfacl -n f d/e"), before);
  EXPECT_EQ(host("ls ../state/applies"), "");
}

TEST_F(Undo, ATaskThatWasResumedSinceIsUnappliedAgain) {
  const std::string id = ended("echo task >>f; git commit -qam a; touch new", {"--apply"});
  EXPECT_TRUE(succeeds({"resume", id, "--", "true"}));
  EXPECT_TRUE(succeeds({"undo"}));
  EXPECT_EQ(history(), "first\n");
  write(state_ + "/config.toml", "[retention]\nage = \"1ms\"\n");
  EXPECT_TRUE(contains(stockade({"gc"}).all(), "unapplied"));
  EXPECT_TRUE(succeeds({"apply", id}));
  EXPECT_EQ(history(), "a first\n?? new\n");
  stockade({"gc"});
  EXPECT_TRUE(refused(stockade({"undo"}), {"no apply"}));
}

TEST_F(Undo, AForgedRecordReachesNothingElse) {
  ended("touch new", {"--apply"});
  host(
      R"(touch ../canary; sed -i 's/"source":"[0-9a-f]*"/"source":"..\/..\/canary"/' ../state/applies/*.json)");
  EXPECT_TRUE(refused(stockade({"undo"}), {"damaged"}));
  EXPECT_EQ(host("ls ../canary"), "../canary\n");
}

TEST_F(Undo, ProjectsHaveAStackEach) {
  ended("touch here", {"--apply"});
  directory_ = outside_;
  ended("touch there", {"--apply"});
  directory_ = workspace_;
  EXPECT_TRUE(succeeds({"undo"}));
  EXPECT_EQ(host("ls . ../outside | xargs"), ".: f ../outside: there\n");
}

TEST_F(Undo, AfterAKillAtAnyStepApplyFinishesAndUndoReverses) {
  host("echo x >gone; git add gone; git commit -qm gone");
  const std::string id = ended("echo task >>f; git rm -q gone; git add f; " + commit_of("a") +
                               "echo x >a; git stash -q; git tag v1");
  host("sed -i 1ihost f; git commit -qam b");
  const std::string start = state();
  const auto is_killed = [&](const char* call, int number, const std::string& command) {
    const int code =
        try_host(
            format(
                "strace -o ../calls -e trace={0} -e inject={0}:signal=KILL:when={1} {2} {3} -q {4}",
                call, number, world().stockade(), command, id))
            .code;
    EXPECT_TRUE(eventually([] { return stray_processes().empty(); }));
    return code == 137;
  };
  int kills = 0;
  for (const char* call : {"renameat", "renameat2", "syncfs"}) {
    for (int number = 1; is_killed(call, number, "apply"); ++number, ++kills) {
      SCOPED_TRACE(format("{} {}", call, number));
      if (stockade({"undo"}).code == 0) {
        ASSERT_EQ(state(), start);
      }
      is_killed(call, number, "apply");
      ASSERT_TRUE(succeeds({"apply", id}));
      ASSERT_EQ(history() + host("git tag; git stash list | wc -l"), "a b first gone\nv1\n1\n");
      if (is_killed(call, number, "undo")) {
        ASSERT_TRUE(succeeds({"undo"}));
      }
      ASSERT_EQ(state(), start);
    }
    ASSERT_TRUE(succeeds({"undo"}));
  }
  EXPECT_GE(kills, 8);
}

TEST_F(Undo, AnApplyThatGitRefusesHalfWayTakesItselfBack) {
  const std::string id = ended(commit_of("a"));
  const std::string before = state();
  for (const char* lock : {"index.lock", "refs/heads/main.lock"}) {
    host(format("touch .git/{}", lock));
    EXPECT_TRUE(refused(stockade({"apply", id}), {"nothing was written", lock}));
    host(format("rm .git/{}", lock));
    EXPECT_EQ(state(), before);
  }
  EXPECT_TRUE(refused(stockade({"undo"}), {"no apply"}));
  EXPECT_TRUE(succeeds({"apply", id}));
}

}  // namespace
}  // namespace stockade::test
