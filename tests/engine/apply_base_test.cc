// Changes are measured by content against the frozen base, whatever the host does.

#include "base/json.h"
#include "base/os/tree.h"
#include "base/text.h"
#include "store/files/baseline.h"
#include "store/files/git_config.h"
#include "tests/support/changed.h"

namespace stockade::test {
namespace {

class AgainstBase : public Changed {
 protected:
  std::string ended(const Words& flags, const std::string& script) {
    std::string id = task(flags, script);
    stockade({"wait", id});
    return id;
  }
  // Runs the script with `resume` or `fork`, and returns the id of the task that ran it.
  std::string go_on(const std::string& command, const std::string& id, const std::string& script) {
    const Outcome outcome = stockade({command, id, "--json", "--", "sh", "-ec", script});
    EXPECT_EQ(outcome.code, 0) << outcome;
    return parse_json(outcome.out, outcome.err)["id"].text();
  }
  std::string diff(const std::string& id) const { return stockade({"diff", id}).all(); }
  // All that Stockade shows of a task's changes. The page's summary is among its paragraphs.
  std::string shown(const std::string& id) const {
    return diff(id) + stockade({"diff", "--json", id}).all() +
           stockade({"diff", "--patch", id}).all() +
           host(format("{} report {} -o ../page.html >/dev/null; grep -o \"<p "
                       "class='[a-z]*'>[^<]*\" ../page.html",
                       world().stockade(), id));
  }
  // Each file beneath the state directory that the command opens to read, by its last name.
  std::string files_read_by(const std::string& command) const {
    return host(
        format("strace -f -y -o ../calls -e trace=read,pread64 {} {} >/dev/null; grep -o "
               "'/tree/[a-z]*>' ../calls | sort -u",
               world().stockade(), command));
  }
};
using RootAgainstBase = AgainstBase;

TEST_F(AgainstBase, CommitsArriveWithTheObjectsThatTheHostHasPrunedSince) {
  const std::string git = "git -c user.name=a -c user.email=a@example.org ";
  host(format("git init -q; echo a >a; git add a; {} commit -qm a", git));
  for (const std::string name : {"applied", "branched"}) {
    host(format("echo {0} >{0}; git add {0}; git reset -q", name));
    const std::string id = ended({}, format("git add {0}; {1} commit -qm {0}", name, git));
    host("git prune");
    const Outcome outcome =
        stockade(name == "applied" ? Words{"apply", id} : Words{"apply", "--branch", name, id});
    EXPECT_EQ(outcome.code, 0) << outcome;
    EXPECT_EQ(host(format("git fsck --no-dangling 2>&1; git show {}:{}",
                          name == "applied" ? "HEAD" : name, name)),
              name + "\n");
  }
}

TEST_F(AgainstBase, WhatATaskUndoesAfterItsCheckpointWasAppliedIsUndoneOnTheHost) {
  host("echo base | tee reverted again mine deleted");
  const std::string id = ended({}, "mkdir d; echo 1 | tee d/gone reverted again mine; rm deleted");
  const std::string checkpoint(trim(stockade({"checkpoint", id}).out));
  ASSERT_EQ(stockade({"apply", checkpoint}).code, 0);
  host("echo host >mine");
  go_on("resume", id, "rm -r d; echo base | tee reverted mine >deleted; echo 2 >again");
  EXPECT_TRUE(contains(stockade({"apply", id}).err, "conflict: mine"));
  host("echo base >mine");
  const Outcome outcome = stockade({"apply", id});
  EXPECT_EQ(outcome.code, 0) << outcome;
  EXPECT_EQ(host("grep . again deleted mine reverted; ls -d d 2>/dev/null || true"),
            "again:2\ndeleted:base\nmine:base\nreverted:base\n");
}

TEST_F(AgainstBase, OnlyContentMakesAConflict) {
  host("mkdir d; echo old | tee f g d/h >shut");
  const std::string id = ended({}, "echo new | tee f d/h >shut; rm g");
  host("touch g; cp -a d e; rm -r d; mv e d; chmod 700 d; setfacl -n -m u:4002:r shut");
  host("cp -p f ../f; echo odd >f; touch -r ../f f");
  EXPECT_TRUE(contains(stockade({"apply", id}).err, "conflict: f"));
  const std::string access = host("echo old >f; getfacl -n shut");
  EXPECT_EQ(stockade({"apply", id}).code, 0);
  EXPECT_EQ(host("cat f d/h shut; ls; getfacl -n shut"), "new\nnew\nnew\nd\nf\nshut\n" + access);
}

TEST_F(AgainstBase, ADirectoryThatBecameALinkIsAConflict) {
  host("mkdir d; echo old | tee d/f >d/g");
  const std::string id = ended({}, "rm d/f");
  host("mv d real; ln -s real d");
  EXPECT_TRUE(contains(stockade({"apply", id}).err, "conflict: d/f"));
  host("rm d; mv real d");
  EXPECT_EQ(stockade({"apply", id}).code, 0);
  EXPECT_EQ(host("ls d"), "g\n");
}

TEST_F(AgainstBase, AFileOver16GibIsComparedToItsEnd) {
  host("truncate -s 17G huge; echo a >>huge");
  const std::string id = ended({}, "rm huge");
  host("truncate -s 17G huge; echo b >>huge");
  EXPECT_TRUE(contains(stockade({"apply", id}).err, "conflict: huge"));
  host("truncate -s 17G huge; echo a >>huge");
  EXPECT_EQ(stockade({"apply", id}).code, 0);
  EXPECT_EQ(host("ls"), "");
}

TEST_F(RootAgainstBase, AFileThatTheCallerMayNotReadIsNeverReplacedOrRemoved) {
  environment_ = environment_ + Words{"SUDO_UID=4000", "SUDO_GID=4000", "SUDO_HOME=" + home_};
  host("echo kept | tee own other >plain; chown 4000:4000 . own plain; chmod 0 own other");
  for (const char* script : {"mv own moved", "echo new >t; mv -f t own", "rm -f other"}) {
    const Outcome refusal = try_host(format("$S --apply -- sh -ec '{}'", script));
    EXPECT_TRUE(contains(refusal.err, "you may not read it")) << script;
    EXPECT_EQ(refusal.code, 1);
  }
  host("$S --apply -- mv plain moved");
  EXPECT_EQ(host("cat own other moved"), "kept\nkept\nkept\n");
}

TEST_F(AgainstBase, BothMayMakeAFileInANewFolder) {
  const std::string id = detach({});
  stockade({"exec", id, "--", "sh", "-c", "mkdir d; echo task >d/a"});
  host("mkdir d; echo host >d/b");
  stockade({"cancel", id});
  EXPECT_TRUE(printed(stockade({"apply", id}), "added     d/a\n"));
  EXPECT_EQ(host("cat d/a d/b"), "task\nhost\n");
}

TEST_F(AgainstBase, AResumedTasksCommitHoldsOnlyItsOwnWork) {
  make_repository();
  const std::string id = ended({}, "echo a >a; git add a");
  host(format("echo b >b; git add b; {} commit -qm host", kGit));
  const std::string commit = format("{} commit -qm task; git show --name-status --format=", kGit);
  EXPECT_TRUE(printed(stockade({"resume", id, "--", "sh", "-ec", commit}), "A\ta\n"));
}

TEST_F(AgainstBase, ACheckDoesNotSeeTheHostsWork) {
  write("f", "old\n");
  for (const bool is_by_task : {false, true}) {
    Child running = start({"--check", "grep -q ok f"},
                          format("echo ready; read line; {}", is_by_task ? "echo ok >f" : "true"));
    running.await_output("ready");
    write("f", is_by_task ? "old\n" : "ok\n");
    EXPECT_EQ(finish(running, "go\n").result["status"].text(),
              is_by_task ? "success" : "verify_failed");
    write("f", "old\n");
  }
}

TEST_F(AgainstBase, AnEndedTasksDiffNeverChanges) {
  write(".gitignore", "*.log\n");
  write("../home/.config/git/ignore", "*.mine\n");
  host(
      "seq 9 >forced.log; seq 20 >gone; git init -q; git add -f forced.log; echo '*.ex' "
      ">>.git/info/exclude");
  make_repository();
  host("git config core.hooksPath ci");
  const std::string script =
      "mkdir ci other; seq 50 | tee tracked forced.log a.log a.mine a.ex ci/x other/x >new; rm "
      "gone";
  const std::string id = ended({}, script);
  const std::string twin = ended({}, script);  // It is first shown after the host has changed.
  const std::string before = shown(id);
  EXPECT_TRUE(contains(before,
                       "modified  forced.log\ndeleted   gone\nadded     new\nadded     other/x\n"
                       "modified  tracked\nignored   a.ex"));
  for (const char* part : {"ignored   a.log", "ignored   a.mine", "protected ci/x", "-one\n"})
    EXPECT_TRUE(contains(before, part));
  EXPECT_EQ(stockade({"apply", id}).code, 0);
  EXPECT_EQ(shown(id), before);
  host(
      "echo host | tee tracked >gone; echo new >.gitignore; git read-tree --empty; echo tracked "
      ">.git/info/exclude; echo other >../home/.config/git/ignore; git config core.hooksPath "
      "other");
  EXPECT_EQ(shown(twin), before);
  directory_ = outside_;
  host("rm -r ../workspace");
  EXPECT_EQ(shown(id), before);
}

TEST_F(AgainstBase, ARepositoryAboveTheWorkspaceCannotChangeADiff) {
  write(".gitignore", "*.log\n");
  write("../outside/rules", "*.mine\n");
  write("../outside/config/git/config",
        "[includeIf \"gitdir:workspace/\"]\npath = yes\n[includeIf \"gitdir:/no/\"]\npath = no\n");
  write("../outside/config/git/yes", format("[core]\nexcludesFile = {}/rules\n", outside_));
  write("../outside/config/git/no", "[core]\nexcludesFile = /nothing\n");
  environment_.push_back(format("XDG_CONFIG_HOME={}/config", outside_));
  host(
      "mkdir part; echo old | tee part/forced.log >part/loose.log; git init -q; git add -f "
      "part/forced.log");
  directory_ = workspace_ + "/part";
  const std::string id = ended({"--workspace", directory_}, "echo new | tee *.log a.mine >plain");
  EXPECT_EQ(host("git check-ignore forced.log loose.log a.mine plain"), "loose.log\na.mine\n");
  host("rm -rf ../.git ../.gitignore ../../outside/rules");
  EXPECT_EQ(diff(id),
            "modified  forced.log\nadded     plain\n"
            "ignored   a.mine (1 change; written only with --ignored)\n"
            "ignored   loose.log (1 change; written only with --ignored)\n");
}

TEST_F(AgainstBase, EveryFormOfGitsIndexIsRead) {
  for (const char* form : {"git init -q; git add -f [a-c]*.log; git update-index --index-version 4",
                           "git init -q; git add -f a.log b.log; git update-index --split-index; "
                           "git add -f c-long.log",
                           "git init -q; git add -f a.log c-long.log; git add -fN b.log",
                           "git init -q --object-format=sha256; git add -f [a-c]*.log"}) {
    host(format("rm -rf .git; echo '*.log' >.gitignore; touch a.log b.log c-long.log d.log; {}",
                form));
    const Value list = report({"diff", ended({}, "echo new | tee *.log")});
    std::string listed;
    for (const Value& change : list["changes"].items()) listed += change["path"].text() + "\n";
    EXPECT_EQ(listed, host("git ls-files")) << form;
  }
}

TEST_F(AgainstBase, SettingsAreReadAsGitReadsThem) {
  const std::string text =
      "; note\n[Core] HooksPath = \" a;\\\"b\" c\\\n  d  # "
      "note\r\n\tbare\n[core]\r\neditor=e\\tf\r\n"
      "[filter \"x\\\"]\"]clean = g\n[diff.y]\ntextconv=h";
  write("config", text);
  std::string values;
  for (const store::GitSetting& setting :
       store::GitConfigReader([&](const std::string&) { return std::string(text); }, "/", "")
           .read({"/config"})) {
    if (!setting.name.empty()) values += setting.value + "\n";
  }
  EXPECT_EQ(values, host("git config -f config -l | grep = | cut -d= -f2-"));
}

TEST_F(AgainstBase, ApplyAlsoHoldsBackWhatTheHostWouldRunNowAndSaysSo) {
  make_repository();
  const std::string id = ended({}, "mkdir ci; touch ci/pre-commit plain");
  host("git config core.hooksPath ci");
  EXPECT_EQ(diff(id), "added     ci/pre-commit\nadded     plain\n");
  EXPECT_TRUE(printed(stockade({"apply", id}),
                      "added     plain\nprotected ci/pre-commit (1 change, by the host's present "
                      "settings; written only with --protected)\n"));
  EXPECT_EQ(host("ls"), "plain\ntracked\n");
}

TEST_F(AgainstBase, RulesThatTheTaskAddedHideNothingThatACheckSaw) {
  write(".gitignore", "*.log\n");
  const std::string script =
      "echo lib >>.gitignore; mkdir lib; touch lib/needed lib/a.log .envrc; echo '*' "
      ">lib/.gitignore";
  const std::string unchecked = ended({}, script);
  EXPECT_TRUE(contains(diff(unchecked), "ignored   lib (3 changes"));
  EXPECT_EQ(to_json(report({"diff", unchecked})["newly_ignored"]),
            R"([{"path":"lib","count":2,"written":false}])");

  const Outcome checked = run({"--apply", "--quiet", "--check", "test -e lib/needed"}, script);
  EXPECT_EQ(host("ls -A . lib"), ".:\n.gitignore\nlib\n\nlib:\n.gitignore\nneeded\n");
  EXPECT_TRUE(contains(checked.err, "held back: protected .envrc"));
  EXPECT_TRUE(contains(checked.err, "held back: ignored   lib/a.log"));
  EXPECT_TRUE(contains(diff(checked.result["id"].text()),
                       "new rule  lib (2 changes that only the task's own rules ignore; written)"));
}

// The twin gets the same steps with no sandbox, and the patch must lead from one step to the next.
TEST_F(AgainstBase, AfterAnApplyChangesAreMeasuredFromWhatWasApplied) {
  const std::string first =
      "echo new | tee f added >saved; rm -r gone d; echo file >d; chmod 600 added";
  const std::string second =
      "echo old >f; rm added d; mkdir d; echo old | tee gone >d/x; echo more >>saved";
  for (const std::string way : {"resume", "fork", "checkpoint"}) {
    host("rm -rf ./* ../twin; mkdir d; echo old | tee f gone d/x d/y >saved; cp -a . ../twin");
    const std::string id = ended({"--apply"}, first);
    const std::string before = diff(id);
    std::string from = id;
    if (way == "checkpoint") {
      from = report({"checkpoint", id})["id"].text();
      EXPECT_EQ(diff(from), "");
    }
    const std::string next = go_on(way == "resume" ? way : "fork", from, second);
    if (way != "resume") {
      EXPECT_EQ(diff(id), before);
      stockade({"rm", id});
    }
    write("../outside/patch", stockade({"diff", "--patch", next}).out);
    host(format("cd ../twin; {}; git apply ../outside/patch", first));
    EXPECT_TRUE(printed(stockade({"apply", next}),
                        "deleted   added\nmodified  d/\nadded     d/x\nmodified  f\nadded     "
                        "gone\nmodified  saved\n"))
        << way;
    EXPECT_EQ(host("diff -r . ../twin; cat f gone d/x saved"), "old\nold\nold\nnew\nmore\n");
    EXPECT_EQ(diff(go_on("fork", next, "true")), "");
  }
}

TEST_F(AgainstBase, WhatWasNotAppliedIsStillAChangeAndAModeIsNotForgotten) {
  host("mkdir d; echo old | tee d/f d/.envrc same >private; chmod 600 private");
  const std::string id =
      ended({}, "rm -r d; echo new | tee same t >added; mv t private; chmod 600 added");
  host("echo new >same");
  EXPECT_EQ(stockade({"apply", id}).code, 0);
  const std::string fork =
      go_on("fork", id, "echo old >same; echo more >>private; chmod 644 added");
  EXPECT_TRUE(printed(stockade({"apply", "--protected", fork}),
                      "modified  added (mode 600 to 644)\ndeleted   d/.envrc\nmodified  "
                      "private\nmodified  same\n"));
  EXPECT_EQ(host("ls; cat same; stat -c %a private"), "added\nprivate\nsame\nold\n600\n");
}

TEST_F(RootAgainstBase, ARealCopyIsMeasuredFromWhatWasAppliedToo) {
  write("../outside/steps.sh", format(R"(
    cd ../disk; mount -t overlay -o lowerdir=l,upperdir=u,workdir=w none m; export STOCKADE_HOME=$PWD/m
    cd ../workspace; K={}
    $S --apply --quiet -- sh -c 'echo new >f; rm gone'
    $K resume last --quiet -- sh -c 'echo old | tee f >gone'; $K apply last; sleep 0.1)",
                                      world().stockade()));
  host("echo old | tee f gone >same; mkdir ../disk; cd ../disk; mkdir l u w m");
  EXPECT_TRUE(
      printed(try_host("unshare -m sh -e ../outside/steps.sh"), "modified  f\nadded     gone\n"));
}

TEST_F(AgainstBase, APathThatIsMarkedAsAConflictIsNeverMerged) {
  write("f", "old\n");
  const std::string id = ended({}, "echo new >f");
  const Fd files = open_at(AT_FDCWD, format("{}/tasks/{}/files", state_, id), O_RDONLY);
  // A line as format 1 wrote it.
  replace_file(files.get(), "baseline",
               R"({"path":"/x","found":{"type":"nothing","mode":0,"sha256":""},"inode":0,)"
               R"("ctime":0,"stale":true,"applied":null})"
               "\n");
  store::Baseline baseline(files.get());
  baseline.note_conflict(workspace_ + "/f");
  baseline.save(files.get());
  const std::string fork = go_on("fork", id, "true");
  EXPECT_TRUE(contains(stockade({"apply", fork}).err, "conflict: f"));
  write("f", "new\n");
  EXPECT_EQ(stockade({"apply", fork}).code, 0);
}

TEST_F(AgainstBase, TwoTasksWithDifferentBasesAreComparedAsTheyStand) {
  host("mkdir d; echo old | tee d/f d/g both >host");
  const std::string first = "mv d e; echo one >e/f; echo same >both; echo one >only";
  const std::string second = "rm d/g; echo same >both";
  const std::string one = ended({}, first);
  host(format("cp -a . ../one; echo new >host; cp -a . ../two; cd ../one; {}; cd ../two; {}", first,
              second));
  const std::string two = detach({});
  stockade({"exec", two, "--", "sh", "-c", second});
  EXPECT_TRUE(
      printed(stockade({"diff", two, "--from", one}),
              "added     d/f\ndeleted   e/f\ndeleted   e/g\nmodified  host\ndeleted   only\n"));
  EXPECT_TRUE(printed(stockade({"diff", two, "--from", two}), ""));
  write("../outside/patch", stockade({"diff", "--patch", two, "--from", one}).out);
  EXPECT_EQ(host("cd ../one; git apply ../outside/patch; diff -r . ../two"), "");
  stockade({"cancel", two});
  directory_ = outside_;
  EXPECT_TRUE(refused(stockade({"diff", ended({}, "true"), "--from", one}), {"one workspace"}));
}

TEST_F(AgainstBase, AFrozenFileIsHashedOnce) {
  const std::string id = ended({}, "seq 99999 >large");
  EXPECT_EQ(files_read_by("fork " + id + " -- true"), "");
  host("rm ../state/layers/*/digests");
  EXPECT_EQ(files_read_by("checkpoint " + id), "/tree/large>\n");
  EXPECT_EQ(files_read_by("checkpoint " + id), "");
}

}  // namespace
}  // namespace stockade::test
