// An apply that is interrupted, is killed or fails loses nothing.

#include "base/json.h"
#include "tests/support/changed.h"
#include "tests/support/tracer.h"

namespace stockade::test {
namespace {

class ApplyFaults : public Changed {
 protected:
  static constexpr const char* kEveryKindOfChange =
      "echo new >a; rm -r b d; echo new >d; mkdir -p b/c; echo new >b/c/z; mv e f; chmod 700 f g";

  // Leaves before_ and after_, the workspace without the changes and with them.
  Launch prepare() {
    host(
        "find . -mindepth 1 -delete; mkdir -p d/in e g; for f in a b d/in/x e/y; do echo $f >$f; "
        "done");
    before_ = tree(workspace_);
    host(format("rm -rf ../twin; cp -a . ../twin; cd ../twin; {}", kEveryKindOfChange));
    after_ = tree(base_ + "/twin");
    id_ = task({}, kEveryKindOfChange);
    stockade({"wait", id_});
    EXPECT_TRUE(eventually([] { return stray_processes().empty(); }));
    return launch({world().stockade(), "apply", id_});
  }

  std::vector<Step> steps_that_write() {
    std::vector<Step> steps = trace(prepare()).steps;
    std::erase_if(steps, [](const Step& step) {
      return step.process != "0" ||
             !is_among(step.call, "mkdirat renameat renameat2 unlinkat chmod syncfs");
    });
    return steps;
  }

  // A tracked directory of many files, which the task has renamed.
  void prepare_rename() {
    host("mkdir old; for i in $(seq 300); do echo $i >old/$i; done");
    make_repository();
    host("echo uncommitted >>old/7");
    id_ = task({}, "mv old new");
    host("cp -a . ../twin; mv ../twin/old ../twin/new");
  }

  // An apply that gets the signal as it deletes the given file of old/, or with kReplacing,
  // replaces it.
  static constexpr const char* kReplacing = "renameat2";
  Launch apply_until(const char* signal, int file,
                     const std::string& calls = "renameat,unlinkat") const {
    return launch({"strace", "-o", base_ + "/calls", "-P", workspace_ + "/old", "-e",
                   "trace=" + calls, "-e",
                   format("inject={}:signal={}:when={}", calls, signal, file), world().stockade(),
                   "apply", id_});
  }
  bool is_applied() const {
    return status_at(AT_FDCWD, format("{}/tasks/{}/applied", records(), id_)).has_value();
  }

  std::string id_;
  std::string before_;
  std::string after_;
};
using RootApplyFaults = ApplyFaults;

TEST_F(ApplyFaults, AnApplyKilledAtAnyCallIsOnlyReportedAndCanBeRunAgain) {
  int halfway = 0;
  for (Step step : steps_that_write()) {
    step.kills = true;
    trace(prepare(), step);
    host("rm -rf .stockade-apply-*");
    const std::string left = tree(workspace_);
    const Outcome listed = stockade({"ps"});
    ASSERT_EQ(tree(workspace_), left) << step.index << " " << step.call;
    if (left != before_ && left != after_) {
      ++halfway;
      EXPECT_TRUE(contains(listed.err, "stockade apply " + id_)) << step.index;
      EXPECT_FALSE(is_applied());
    }
    const Outcome again = stockade({"apply", id_});
    ASSERT_EQ(tree(workspace_), after_) << step.index << " " << step.call << again;
    EXPECT_TRUE(is_applied());
    EXPECT_EQ(stockade({"ps"}).err, "");
  }
  EXPECT_GT(halfway, 5);
}

TEST_F(ApplyFaults, AnApplyThatFailsAtAnyCallIsWholeOrNothingOrSaysSo) {
  int undone = 0;
  for (const Step& step : steps_that_write()) {
    const Outcome outcome = trace(prepare(), step).outcome;
    if (contains(outcome.err, "nothing was written")) {
      ++undone;
      ASSERT_EQ(tree(workspace_), before_) << step.index << " " << step.call;
    } else if (outcome.code != 0) {
      EXPECT_TRUE(contains(outcome.err, "unfinished")) << step.index << " " << step.call;
    }
    const Outcome again = stockade({"apply", id_});
    ASSERT_EQ(tree(workspace_), after_) << step.index << " " << step.call << again;
  }
  EXPECT_GT(undone, 15);
}

TEST_F(ApplyFaults, CtrlCUndoesIt) {
  prepare_rename();
  const std::string status = "git status --porcelain --ignored; cat old/7; ls -A";
  const std::string before = host(status);
  const Outcome outcome = Child(apply_until("INT", 150)).finish();
  EXPECT_EQ(outcome.code, 130);
  EXPECT_TRUE(contains(outcome.err, "nothing was written"));
  EXPECT_EQ(stockade({"ps"}).err, "");
  EXPECT_EQ(host(status), before);
  EXPECT_FALSE(is_applied());
  EXPECT_EQ(stockade({"apply", id_}).code, 0);
  host("diff -r -x .git . ../twin");
}

TEST_F(ApplyFaults, TheTaskStillHasTheBytesAfterAKillAndGitClean) {
  prepare_rename();
  EXPECT_EQ(Child(apply_until("KILL", 200)).finish().code, 137);
  EXPECT_EQ(host("git clean -qfdx; ls -A; ls old | wc -l"), ".git\nold\ntracked\n101\n");
  EXPECT_TRUE(contains(stockade({"ps"}).err, "cut short"));
  stockade({"gc"});
  EXPECT_EQ(stockade({"apply", id_}).code, 0);
  host("diff -r -x .git . ../twin");
}

TEST_F(ApplyFaults, AfterGitCheckoutOnlyApplyWritesAgainAndNeverOverAnEdit) {
  host("mkdir old; for i in $(seq 9); do echo $i >old/$i; done");
  make_repository();
  id_ = task({}, "sed -i s/$/x/ old/*");
  EXPECT_EQ(Child(apply_until("KILL", 5, kReplacing)).finish().code, 137);
  EXPECT_EQ(host("cat old/1 old/9; git checkout -q ."), "1x\n9\n");
  for (const Words& other : {Words{"ps"}, {"diff", id_}, {"gc"}, {"run", "--", "true"}})
    stockade(other);
  EXPECT_EQ(host("git status --porcelain"), "");

  write("old/2", "edited\n");
  stockade({"resume", id_, "--", "true"});
  const Outcome refusal = stockade({"apply", id_});
  EXPECT_EQ(refusal.code, 1);
  EXPECT_TRUE(contains(refusal.err, "conflict: old/2"));
  EXPECT_FALSE(is_applied());
  EXPECT_EQ(host("cat old/1 old/2; git checkout -q ."), "1\nedited\n");
  EXPECT_EQ(stockade({"apply", id_}).code, 0);
  EXPECT_EQ(host("cat old/1 old/2 old/9; ls -A"), "1x\n2x\n9x\n.git\nold\ntracked\n");
}

TEST_F(ApplyFaults, AnEditThatIsSavedDuringTheApplyUndoesIt) {
  host("mkdir old; echo a >old/a; echo z >z");
  id_ = task({}, "echo task | tee old/a >z");
  Child apply(apply_until("STOP", 1, kReplacing));
  ASSERT_TRUE(eventually([&] { return try_host("grep -q 'stopped by' ../calls").code == 0; }));
  host("echo saved >z");
  kill(children_of(apply.pid()).at(0), SIGCONT);
  const Outcome outcome = apply.finish();
  EXPECT_EQ(outcome.code, 1) << outcome;
  EXPECT_EQ(host("cat old/a z; ls -A"), "a\nsaved\nold\nz\n");
}

TEST_F(ApplyFaults, ARenamedDirectoryIsStillThereWhenAnAppliedTaskIsResumed) {
  host("mkdir -p a/deep b; echo a >a/deep/f; echo b >b/g; echo gone >a/gone");
  id_ = task({"--apply"}, "rm a/gone; mv a t; mv b a; mv t b");
  const std::string applied = tree(workspace_);
  EXPECT_TRUE(printed(
      stockade({"resume", id_, "--", "sh", "-c", "find . -mindepth 1 | sort; cat b/deep/f"}),
      "./a\n./a/g\n./b\n./b/deep\n./b/deep/f\na\n"));
  EXPECT_TRUE(printed(stockade({"apply", id_}), ""));
  EXPECT_EQ(tree(workspace_), applied);
}

TEST_F(ApplyFaults, OutputThatNobodyReadsHoldsUpNoOtherCommand) {
  const std::string large = task({}, "seq -f '%0200g' 1000 | xargs touch");
  const std::string small = task({}, "touch small");
  Child unread(launch({world().stockade(), "apply", large}));
  unread.await_output("added");
  EXPECT_EQ(stockade({"apply", small}).code, 0);
  EXPECT_EQ(stockade({"resume", large, "--", "true"}).code, 0);
  EXPECT_EQ(unread.finish().code, 0);
}

TEST_F(RootApplyFaults, AFullDiskLeavesTheWorkspaceAsItWasAndOtherProjectsGoOn) {
  write(outside_ + "/full.sh", format(R"(
    K={}; mkdir ../small; truncate -s 8M ../image; mke2fs -q -t ext4 -N 64 ../image; mount -o loop ../image ../small
    cd ../small; rmdir lost+found; echo old >a; echo old >b
    $S --name big -- sh -c 'echo new >a; rm b; seq 200 | xargs mkdir'
    $K apply big 2>&1 | grep -o 'nothing was written.*No space left' | cut -c-19
    ls -A; cat a
    cd ../workspace; $S --apply --quiet -- touch other; ls)",
                                      world().stockade()));
  EXPECT_TRUE(printed(try_host("unshare -m sh -e ../outside/full.sh"),
                      "nothing was written\na\nb\nold\nother\n"));
}

// Format 1 deleted first, and named each staged file by its place in the change list.
TEST_F(RootApplyFaults, AnApplyThatFormatOneLeftUnfinishedIsFinishedFromItsStagedFiles) {
  host("mkdir old; echo one >old/1; echo two >old/2");
  id_ = task({}, "mv old new");
  stockade({"wait", id_});
  host("rm ../state/layers/*/tree/old/*");  // As in a base that was taken after that apply.
  host("mkdir -m 700 ../state/applying");
  write("../state/applying/intent", to_json(Object{{"task", id_}, {"commits", true}}));
  host(
      format("mkdir .stockade-apply-{0}; cd .stockade-apply-{0}; mv ../old/* .; rmdir ../old; echo "
             "forged >2",
             id_));
  EXPECT_TRUE(contains(stockade({"ps"}).err, "cut short"));
  EXPECT_TRUE(refused(stockade({"apply", id_}), {"new/2 is no longer"}));
  host("cd .stockade-apply-*; echo two >2");
  EXPECT_EQ(stockade({"apply", id_, "new/1"}).code, 0);
  EXPECT_TRUE(contains(stockade({"ps"}).err, "cut short"));
  EXPECT_EQ(stockade({"apply", id_}).code, 0);
  EXPECT_EQ(host("cat new/*; ls -A; ls ../state/applying"), "one\ntwo\nnew\n");
}

}  // namespace
}  // namespace stockade::test
