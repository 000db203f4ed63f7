// Git in a task is the user's git, and `status` shows what a project's tasks have left to apply.

#include "base/json.h"
#include "tests/support/changed.h"

namespace stockade::test {
namespace {

class GitInside : public Changed {
 protected:
  void make_submodule() const {
    make_repository();
    host(
        format("git init -q ../origin; {0} -C ../origin commit -q --allow-empty -m inner; "
               "git -c protocol.file.allow=always submodule -q add ../origin libs/a; "
               "{0} commit -qm outer",
               kGit));
  }
};
using Status = GitInside;

TEST_F(GitInside, TheUsersSettingsAndIgnoreRulesCount) {
  make_repository();
  write(home_ + "/.gitconfig", format(R"([user]
name = "Ann \"A\" Example"
email = home@example.org
[alias]
last = log -1 --format=%an,%ae
[pull]
rebase
[commit]
gpgsign = true
[includeIf "gitdir:{}/"]
path = work
)",
                                      workspace_));
  write(home_ + "/work", "[user]\nemail = work@example.org\n");
  write(home_ + "/.config/git/ignore", ".env\n");
  const std::string script =
      "touch .env new; git add -A; git commit -qm new $SIGN; git last; git ls-files; git config "
      "--bool pull.rebase";
  const Outcome inside = run({"--git-author"}, script);
  EXPECT_TRUE(printed(inside, host("SIGN=--no-gpg-sign; " + script)));
  EXPECT_TRUE(contains(inside.out, "work@example.org\nnew\ntracked\n"));
  EXPECT_TRUE(printed(run({"--git-author"}, "echo $GIT_CONFIG_SYSTEM"), "/etc/gitconfig\n"));
  EXPECT_TRUE(printed(run("git config user.email || echo none"), "none\n"));
}

TEST_F(GitInside, NoCredentialOrMissingProgramComesAlong) {
  write(home_ + "/.gitconfig", R"([http]
extraHeader = Authorization: Bearer dummy-1
[credential]
helper = store --file dummy-2
[url "https://a:dummy-3@example.org/"]
insteadOf = b
[github]
token = dummy-4
[alias]
a = !curl -H dummy-5
b = -c http.extraHeader=dummy-6 fetch
c = push https://a:dummy-7@example.org/
[core]
editor = dummy-8
excludesFile = ~/ignore
[filter "missing"]
clean = dummy-9 clean
required
[filter "keyed"]
clean = openssl enc -k dummy-10
[filter "plain"]
clean = cat -
[include]
path = ~/../workspace/settings
)");
  write("settings", "[alias]\nd = dummy-11\n");
  host("echo dummy-12 >../outside/key; ln -s ../outside/key planted; ln -s $PWD/planted ~/ignore");
  const Outcome outcome = run({"--git-author"}, "git config --list; cat /etc/git*");
  EXPECT_FALSE(contains(outcome.out, "dummy")) << outcome;
  EXPECT_FALSE(contains(outcome.out, "missing"));
  EXPECT_TRUE(contains(outcome.out, "filter.plain.clean=cat -"));
}

TEST_F(GitInside, AFileThatLfsTracksArrivesWithItsObject) {
  host("git lfs install --skip-repo; git init -q; git lfs track '*.bin'");
  make_repository();
  task({"--git-author", "--apply"}, "seq 9 >a.bin; git add a.bin; git commit -qm large");
  EXPECT_EQ(host("git show HEAD:a.bin | grep -c '^oid'; git lfs fsck; rm a.bin; git checkout -q .; "
                 "tail -1 a.bin"),
            "1\nGit LFS fsck OK\n9\n");
  for (const char* spoiling : {"rm -f $f", "shred -f $f", "rm -f $f; mkdir $f"}) {
    const std::string id = task({}, format("f=$(echo .git/lfs/objects/*/*/*); {}", spoiling));
    EXPECT_TRUE(contains(stockade({"apply", id}).out, "protected .git/lfs/objects/"));
    EXPECT_EQ(host("git lfs fsck"), "Git LFS fsck OK\n");
  }
}

TEST_F(GitInside, ACommitInASubmoduleArrivesButItsHooksDoNot) {
  make_submodule();
  const std::string id = task({"--git-author"},
                              "cd libs/a; touch new; git add new; git commit -qm task; touch $(git "
                              "rev-parse --git-path hooks)/pre-commit");
  EXPECT_TRUE(
      contains(stockade({"apply", id}).out, "protected .git/modules/libs/a/hooks/pre-commit"));
  EXPECT_EQ(host("cd libs/a; git log -1 --format=%s; git status --short; git fsck"), "task\n");
}

TEST_F(GitInside, ABranchComesWithItsLfsObjectsAndItsSubmodulesCommits) {
  host("git lfs install --skip-repo; git init -q; git lfs track '*.bin'");
  make_submodule();
  const std::string id = task({"--git-author"},
                              "git -C libs/a commit -q --allow-empty -m task; seq 9 >a.bin; git "
                              "add .; git commit -qm both");
  EXPECT_TRUE(printed(stockade({"apply", "--branch", "work", id}), "work\n"));
  EXPECT_EQ(host("git status --short; git -C libs/a log -1 --format=%s"), "inner\n");
  EXPECT_EQ(host("git merge -q work; git submodule -q update --no-fetch; tail -1 a.bin; git -C "
                 "libs/a log -1 --format=%s"),
            "9\ntask\n");
}

TEST_F(GitInside, ASubmoduleCanBeTheWorkspaceIfItsRepositoryPointsBack) {
  make_submodule();
  directory_ = workspace_ + "/libs/a";
  task({"--git-author", "--apply"}, "touch new; git add new; git commit -qm task");
  EXPECT_EQ(host("git log -1 --format=%s; git status --short; git fsck"), "task\n");
  host("mkdir ../forged; cp .git ../forged");
  directory_ = workspace_ + "/libs/forged";
  EXPECT_NE(run("ls ../../.git/modules/libs/a/HEAD").code, 0);
}

TEST_F(GitInside, TheWholeRepositoryCanBeTakenFromAFolder) {
  make_repository();
  host("mkdir -p src/deep");
  directory_ = workspace_ + "/src/deep";
  EXPECT_TRUE(contains(run("git status").err, "--workspace git:."));
  EXPECT_FALSE(contains(run("true").err, "git:."));
  const std::string script = "pwd; git rev-parse --show-toplevel; git log --format=%s";
  for (const std::string& path : Words{".", "../..", directory_}) {
    const Outcome outcome = run({"--workspace", "git:" + path}, script);
    EXPECT_TRUE(printed(outcome, host(script)));
    EXPECT_FALSE(contains(outcome.err, "git:."));
  }
  const std::string id = task({"--workspace", "git:."}, "touch here");
  EXPECT_TRUE(printed(stockade({"resume", id, "--", "ls"}), "here\n"));
  EXPECT_TRUE(printed(stockade({"apply", "last"}), "added     src/deep/here\n"));
}

TEST_F(GitInside, ARepositoryAtTheHomeIsNeverTaken) {
  host("git init -q ~; mkdir ~/plain; touch ~/private");
  directory_ = home_ + "/plain";
  const Outcome outcome = run({"--workspace", "git:."}, "test ! -e ../private");
  EXPECT_EQ(outcome.code, 0) << outcome;
  EXPECT_EQ(outcome.result["workspace"].text(), directory_);
}

TEST_F(GitInside, AFolderNamedGitCanStillBeShownElsewhere) {
  write("git/own", "");
  const std::string id = task({"--workspace", "./git:/app"}, "touch /app/new");
  EXPECT_TRUE(printed(stockade({"resume", id, "--", "ls", "/app"}), "new\nown\n"));
}

TEST_F(Status, AnEditThatFollowedARenameIsNoLongerCounted) {
  host("seq 20 | tee f >g");
  const std::string id = task({}, "echo task | tee -a f >>g");
  host("mv f moved");
  for (const char* path : {"f", "g"}) EXPECT_EQ(stockade({"apply", id, path}).code, 0);
  EXPECT_EQ(report({"status"})["tasks"].items().size(), 0U);
}

TEST_F(Status, ListsWhatThisProjectsTasksHaveLeftToApply) {
  make_repository();
  task({"--name", "settled"}, "git status >/dev/null");
  task({"--name", "clash"}, "echo task >tracked; touch .envrc");
  task({"--name", "commit", "--git-author"},
       "git checkout -qb fix; touch a b; git add a; git commit -qm a");
  task({"--name", "elsewhere", "--workspace", outside_}, "touch f");
  const std::string live = detach({"--name", "live"});
  stockade({"exec", live, "--", "touch", "new"});
  host("echo host >tracked; mkdir inner");
  const std::string before = listing(workspace_);
  directory_ = workspace_ + "/inner";
  EXPECT_EQ(host(format("{} status | sed -E 's/^[a-z0-9]+ +//; s/ [0-9]+s //; s/ +/ /g'",
                        world().stockade())),
            "ID NAME STATUS AGE BRANCH COST UNAPPLIED\n"
            "live running main - 1 file\n"
            "commit exited 0 fix - refs, 2 files\n"
            "clash exited 0 main - 1 file, 1 held back, 1 conflict\n"
            " conflict: tracked: changed on the host since the task began\n");
  EXPECT_EQ(listing(workspace_), before);
  const Value all = report({"status", "--all"})["tasks"];
  ASSERT_EQ(all.items().size(), 4U);
  EXPECT_EQ(all.items()[2]["unapplied"]["conflicts"].items().at(0)["path"].text(), "tracked");
  stockade({"cancel", live});
  for (const char* name : {"commit", "live"}) EXPECT_EQ(stockade({"apply", name}).code, 0);
  EXPECT_EQ(report({"status"})["tasks"].items().size(), 1U);
}

}  // namespace
}  // namespace stockade::test
