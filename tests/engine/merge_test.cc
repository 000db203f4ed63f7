// An apply merges the task's files with what the host has done meanwhile.

#include <algorithm>

#include "base/json.h"
#include "base/os/caller.h"
#include "tests/support/changed.h"
#include "tests/support/tracer.h"

namespace stockade::test {
namespace {

class Merge : public Changed {
 protected:
  Merge() { host("seq 20 >f"); }

  std::string ended(const std::string& script, const Words& flags = {}) {
    std::string id = task(flags, script);
    stockade({"wait", id});
    return id;
  }
  std::string first_and_last(const std::string& path) const {
    return host(format("sed -n '1p;$p' {}", path));
  }
  void kill_apply_at_write(int number, const std::string& arguments) const {
    const Outcome outcome = try_host(format(
        "strace -o ../calls -e trace=renameat2 -e inject=renameat2:signal=KILL:when={} {} apply {}",
        number, world().stockade(), arguments));
    EXPECT_EQ(outcome.code, 137) << outcome;
  }
  testing::AssertionResult conflicts(const Words& arguments, const std::string& text) const {
    const std::string before = tree(workspace_);
    const Outcome outcome = stockade(Words{"apply"} + arguments);
    if (outcome.code != 1 || tree(workspace_) != before)
      return testing::AssertionFailure() << outcome;
    return contains(outcome.err, text);
  }
};

// ./dev merges sets $SEEDS.
TEST_F(Merge, RandomEditsOnBothSidesGiveWhatGitMergeGives) {
  std::string seeds = environment_variable("SEEDS");
  if (seeds.empty()) seeds = world().is_root ? "1 30" : "31 60";
  const Outcome outcome = try_host(format("python3 -B {}/tests/model/merges.py {} {} {}",
                                          world().sources, world().stockade(), outside_, seeds));
  EXPECT_EQ(outcome.code, 0) << outcome.all();
  for (const char* kind : {"merged", "conflicted"}) EXPECT_TRUE(contains(outcome.out, kind));
}

TEST_F(Merge, AMergedFileKeepsItsAccessAndTheTaskGoesOnFromIt) {
  const std::string id = ended("echo task >>f");
  const std::string access =
      host("sed -i 1ihost f; chmod 600 f; setfacl -m u:4002:r f; getfacl -n f");
  EXPECT_EQ(report({"apply", "--dry-run", id})["merged"].texts(), Words{"f"});
  EXPECT_EQ(first_and_last("f"), "host\n20\n");
  EXPECT_TRUE(contains(stockade({"apply", id}).out, "merged    f"));
  EXPECT_EQ(first_and_last("f"), "host\ntask\n");
  EXPECT_EQ(host("getfacl -n f"), access);
  stockade({"resume", id, "--", "sed", "-i", "s/task/again/", "f"});
  EXPECT_EQ(stockade({"apply", id}).code, 0);
  EXPECT_EQ(first_and_last("f"), "host\nagain\n");
}

TEST_F(Merge, ALaterApplyTakesOnlyWhatIsNew) {
  const std::string id = ended("echo task >>f");
  EXPECT_EQ(stockade({"apply", id}).code, 0);
  host("sed -i s/task/reworded/ f");
  EXPECT_TRUE(printed(stockade({"apply", id}),
                      "left      f (applied before; name it to merge it again)\n"));
  EXPECT_EQ(first_and_last("f"), "1\nreworded\n");
  host("seq 0 20 >f");
  EXPECT_EQ(stockade({"apply", id, "f"}).code, 0);
  EXPECT_EQ(first_and_last("f"), "0\ntask\n");
}

TEST_F(Merge, TasksThatBeganTogetherCanBeAppliedInAnyOrder) {
  Words edits = {"sed -i s/^2$/two/ f", "sed -i s/^9$/nine/ f; mv f g", "echo end >>f"};
  const std::string expected = host("seq 20 | sed 's/^2$/two/; s/^9$/nine/'; echo end; echo g");
  std::ranges::sort(edits);
  do {
    host("rm -f g; seq 20 >f");
    Words ids;
    for (const std::string& edit : edits) ids.push_back(ended(edit));
    for (const std::string& id : ids) EXPECT_EQ(stockade({"apply", id}).code, 0);
    EXPECT_EQ(host("cat g; ls -A"), expected) << join(edits, " | ");
  } while (std::ranges::next_permutation(edits).found);
}

TEST_F(Merge, TheTasksCommitArrivesBeneathTheHostsUnstagedEdit) {
  make_repository();
  const std::string id = ended(format("echo task >>f; {} commit -qam task", kGit));
  host("sed -i 1ihost f");
  EXPECT_EQ(stockade({"apply", id}).code, 0);
  EXPECT_EQ(host("git log -1 --format=%s; git status --short; git diff | grep '^[+-][^+-]'"),
            "task\n M f\n+host\n");
}

TEST_F(Merge, WhatMarkersCannotShowStaysUnapplied) {
  host("printf '\\0old' >binary");
  const std::string id = ended("echo task | tee -a binary >>f; touch new");
  host("echo host | tee -a binary >>f");
  EXPECT_TRUE(conflicts({id}, "--markers"));
  EXPECT_TRUE(conflicts({"--markers", "--dry-run", id}, "conflict: f"));
  const Outcome marked = stockade({"apply", "--markers", id});
  EXPECT_EQ(marked.code, 1);
  EXPECT_TRUE(contains(marked.err, "the rest was applied"));
  EXPECT_FALSE(contains(marked.out, "binary"));
  EXPECT_EQ(host("tail -5 f; tail -c 5 binary; ls new"),
            "<<<<<<< host\nhost\n=======\ntask\n>>>>>>> task\nhost\nnew\n");
  const Outcome again = stockade({"apply", "--json", id});
  EXPECT_EQ(parse_json(again.out, again.err)["conflicts"].items().size(), 1U) << again;
  stockade({"gc", "--age", "0"});
  EXPECT_EQ(stockade({"cp", id + ":binary", outside_ + "/kept"}).code, 0);
}

TEST_F(Merge, OnlyTheHostsAttributesCountAndNoDriverRuns) {
  make_repository();
  const std::string id = ended("echo task >>f; echo 'f merge=union' >.gitattributes");
  host("echo host >>f");
  EXPECT_TRUE(conflicts({id, "f"}, "conflict: f"));
  host(
      "echo 'f merge=own' >.gitattributes; git config merge.own.driver 'touch ../ran'; cp "
      ".git/config ~/.gitconfig");
  EXPECT_TRUE(conflicts({id, "f"}, "conflict: f"));
  host("test ! -e ../ran; echo 'f merge=union' >.gitattributes");
  EXPECT_EQ(stockade({"apply", id}).code, 0);
  EXPECT_EQ(host("tail -2 f"), "host\ntask\n");
}

TEST_F(Merge, AnEditFollowsARenameButNotToAProtectedOrHiddenPath) {
  host("mkdir secret");
  const std::string id = ended("echo task >>f", {"--hide", "secret"});
  host("mv f secret/f");
  EXPECT_TRUE(conflicts({id}, "conflict: f"));
  host("mv secret/f .envrc");
  EXPECT_TRUE(conflicts({id}, "conflict: .envrc: is protected"));
  EXPECT_TRUE(conflicts({"--markers", id}, "conflict: .envrc: is protected"));
  host("mv .envrc plain");
  EXPECT_EQ(stockade({"apply", id}).code, 0);
  EXPECT_EQ(host("ls; tail -1 plain"), "plain\nsecret\ntask\n");
}

TEST_F(Merge, AFileThatTheHostMadePrivateIsNotMovedIntoView) {
  const std::string id = ended("mv f g");
  host("chmod 600 f");
  EXPECT_TRUE(conflicts({id}, "conflict: f"));
  host("chmod 744 f");
  EXPECT_EQ(stockade({"apply", id}).code, 0);
  host("test -x g");
}

TEST_F(Merge, AFileThatIsTooLargeOrHasNoGitIsAConflict) {
  host("seq 500000 >large; yes line | head -c 65M >larger");
  const std::string id = ended("echo task | tee -a large larger >>f");
  host(
      "sed -i 1ihost f large larger; mkdir ../bin; printf '#!/bin/sh\\nexit 127' >../bin/git; "
      "chmod +x ../bin/git");
  EXPECT_TRUE(conflicts({id, "larger"}, "conflict: larger"));
  const Outcome without =
      try_host(format("PATH={}/bin:$PATH {} apply {} f", base_, world().stockade(), id));
  EXPECT_EQ(without.code, 1);
  EXPECT_TRUE(contains(without.err, "install git"));
  EXPECT_EQ(stockade({"apply", id, "large"}).code, 0);
  EXPECT_EQ(first_and_last("large"), "host\ntask\n");
}

TEST_F(Merge, WhatACheckpointWroteIsNotMergedFromAnOlderBase) {
  const std::string id = ended("sed -i s/^9$/trial/ f");
  EXPECT_EQ(stockade({"apply", std::string(trim(stockade({"checkpoint", id}).out))}).code, 0);
  stockade({"resume", id, "--", "sh", "-c", "seq 21 >f"});
  host("sed -i 1ihost f");
  EXPECT_EQ(stockade({"apply", id}).code, 0);
  EXPECT_EQ(try_host("(echo host; seq 21) | cmp - f").code, 0);
}

TEST_F(Merge, RunApplyMergesUnlessACheckFailsOnTheMergedFile) {
  for (const bool is_checked : {false, true}) {
    host("seq 20 >f");
    const Words check = is_checked ? Words{"--check", "! grep -q host f"} : Words{};
    Child running = start(Words{"--apply"} + check, "echo ready; read line; echo task >>f");
    running.await_output("ready");
    host("sed -i 1ihost f");
    EXPECT_EQ(finish(running, "go\n").code, is_checked ? 1 : 0);
    EXPECT_EQ(first_and_last("f"), is_checked ? "host\n20\n" : "host\ntask\n");
  }
}

TEST_F(Merge, AFileThatAHostProcessIsWritingOrHasLockedIsAConflict) {
  const std::string apply = format("{} apply {}", world().stockade(), ended("echo task >>f"));
  for (const auto& [script, reason] :
       {std::pair("exec 3>>f; ", "open for writing"), {"flock -s f ", "has locked it"}}) {
    const Outcome outcome = try_host(script + apply);
    EXPECT_EQ(outcome.code, 1);
    EXPECT_TRUE(contains(outcome.err, reason));
  }
  host("exec 3<f; " + apply);
  EXPECT_EQ(first_and_last("f"), "1\ntask\n");
}

TEST_F(Merge, NoRowOfADatabaseThatTheHostHasOpenIsLost) {
  write(outside_ + "/rows.py", format(R"py(
import sqlite3, subprocess
def run(*words): return subprocess.run(["{}", *words]).returncode
database = sqlite3.connect("rows.db", isolation_level=None)
database.executescript("pragma journal_mode=wal; create table t(a); pragma wal_checkpoint(truncate)")
run("run", "--confinement", "auto", "--", "python3", "-c", "import sqlite3; d = sqlite3.connect('rows.db'); "
    "d.execute('insert into t values(1)'); d.commit(); d.close()")
print(run("apply", "last"))
database.execute("insert into t values(2)")
database.close()
print(sqlite3.connect("rows.db").execute("select * from t").fetchall())
)py",
                                      world().stockade()));
  EXPECT_EQ(host("python3 ../outside/rows.py"), "1\n[(2,)]\n");
}

TEST_F(Merge, AMergeKilledAtAnyCallIsFinishedByTheNextApply) {
  std::string id;
  const auto prepare = [&] {
    host("find . -mindepth 1 -delete; mkdir d; seq 20 >f; seq 30 50 >old; touch d/x");
    id = ended("echo task | tee -a f >>old; mv old new; echo task >d/y");
    host("sed -i 1ihost f old; rm -r d");
    EXPECT_TRUE(eventually([] { return stray_processes().empty(); }));
    return launch({world().stockade(), "apply", id});
  };
  const std::vector<Step> steps = trace(prepare()).steps;
  const std::string merged = tree(workspace_);
  EXPECT_EQ(first_and_last("f") + first_and_last("new") + host("cat d/y"),
            "host\ntask\nhost\ntask\ntask\n");
  int kills = 0;
  for (Step step : steps) {
    if (step.process != "0" || !is_among(step.call, "renameat renameat2 syncfs")) continue;
    step.kills = true;
    ++kills;
    trace(prepare(), step);
    host("rm -rf .stockade-apply-*");
    const Outcome again = stockade({"apply", id});
    ASSERT_EQ(tree(workspace_), merged) << step.index << " " << step.call << again;
    EXPECT_EQ(stockade({"ps"}).err, "");
  }
  EXPECT_GT(kills, 10);
}

TEST_F(Merge, AnEditAfterAKilledMergeIsKept) {
  host("mkdir d; cp f d/g");
  const std::string id = ended("echo task | tee -a f >>d/g");
  host("sed -i 1ihost f d/g");
  kill_apply_at_write(2, id);
  ASSERT_EQ(first_and_last("d/g") + first_and_last("f"), "host\ntask\nhost\n20\n");
  host("sed -i s/^9$/later/ d/g");
  EXPECT_EQ(stockade({"apply", id}).code, 0);
  EXPECT_EQ(host("grep '[a-z]' d/g f"), "d/g:host\nd/g:later\nd/g:task\nf:host\nf:task\n");
}

TEST_F(Merge, AKilledMergeOfOnePathDoesNotSettleAnother) {
  const std::string id = ended("echo task >>f; echo own >g");
  host("mv f g; sed -i 1ihost g");
  kill_apply_at_write(1, id + " f");
  host("rm -r .stockade-apply-*");
  EXPECT_TRUE(conflicts({id}, "conflict: "));
}

TEST_F(Merge, AMergeThatWasBackedOutIsMadeAgain) {
  const std::string id = ended("echo task >>f");
  host("sed -i 1ihost f");
  make_repository();
  for (int round = 0; round < 2; ++round) {
    EXPECT_TRUE(contains(stockade({"apply", id}).out, "merged    f"));
    EXPECT_EQ(first_and_last("f"), "host\ntask\n");
    host("git checkout -q f");
  }
}

TEST_F(Merge, WhatATaskUndoesAfterAMergedCheckpointIsNotDropped) {
  const std::string id = ended("echo task >>f");
  host("sed -i 1ihost f");
  EXPECT_EQ(stockade({"apply", std::string(trim(stockade({"checkpoint", id}).out))}).code, 0);
  stockade({"resume", id, "--", "sh", "-c", "seq 20 >f"});
  EXPECT_EQ(first_and_last("f"), "host\ntask\n");
  EXPECT_EQ(stockade({"apply", id}).code, 0);
  EXPECT_EQ(first_and_last("f"), "host\n20\n");
}

TEST_F(Merge, AFileThatMovesWithItsDirectoryStaysPrivate) {
  host("mkdir old; mv f old");
  const std::string id = ended("mv old new");
  host("echo key >old/key; chmod 600 old/key");
  EXPECT_EQ(stockade({"apply", "--markers", id}).code, 1);
  EXPECT_EQ(host("stat -c %a new/key; ls"), "600\nnew\n");
}

TEST_F(Merge, APatchNamesAFileThatIsTooLargeAndLeavesNothingWhenKilled) {
  const std::string id = ended("truncate -s 513M large; echo task >>f");
  EXPECT_TRUE(refused(stockade({"diff", "--patch", id}), {"large is too large"}));
  write(base_ + "/bin/git", "#!/bin/sh\ntest -e b/f && kill -KILL $PPID\n");
  const std::string scratch = "ls -d /var/tmp/stockade-*/b/f 2>/dev/null || true";
  EXPECT_EQ(try_host(format("chmod +x ../bin/git; PATH={}/bin:$PATH {} diff --patch {} f", base_,
                            world().stockade(), id))
                .code,
            137);
  EXPECT_TRUE(eventually([&] { return host(scratch).empty(); }));
}

}  // namespace
}  // namespace stockade::test
