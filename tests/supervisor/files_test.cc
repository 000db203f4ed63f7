// The workspace, grants and hidden paths.

#include <unistd.h>

#include "base/text.h"
#include "tests/support/fixture.h"
#include "tests/support/servers.h"

namespace stockade::test {
namespace {

constexpr const char* kConnect =
    "perl -MSocket -e 'socket S, AF_UNIX, SOCK_STREAM, 0; connect S, sockaddr_un shift or die $!; "
    "print <S>' ";

class Files : public Scratch {
 protected:
  static const char* hide_flag(std::string_view mode) {
    return mode == "in-place" ? "--hide-at-start" : "--hide";
  }

  void make_repository() const {
    write("tracked", "one\n");
    host(format("{0} init -q; git add .; {0} commit -qm first", kGit));
  }
};
using RootFiles = Files;
using UserFiles = Files;

TEST_F(Files, CopyModeShowsChangesInsideAndLeavesTheHostAlone) {
  host("echo old >edited; echo x >deleted; mkdir d; echo x >d/inner; chmod 600 edited");
  const std::string before = listing(workspace_);
  const Outcome outcome =
      run("pwd; echo new >>edited; rm -r deleted d; touch added; cat edited; ls");
  EXPECT_TRUE(printed(outcome, workspace_ + "\nold\nnew\nadded\nedited\n"));
  EXPECT_EQ(outcome.result["enforced"]["workspace"].text(), "overlay");
  EXPECT_EQ(listing(workspace_), before);
}

TEST_F(Files, TheHostTreeIsTheSameBeforeDuringAndAfterAKill) {
  host("echo old >a; echo x >.env; mkdir d");
  const std::string before = listing(workspace_);
  Child task = start({"--hide", ".env", "--read", outside_ + ":" + workspace_ + "/new/place"},
                     "echo new >a; rmdir d; echo ready; sleep 99");
  task.await_output("ready");
  EXPECT_EQ(listing(workspace_), before);
  task.kill(SIGKILL);
  task.finish();
  EXPECT_TRUE(eventually([] { return stray_processes().empty(); }));
  EXPECT_EQ(listing(workspace_), before);
}

TEST_F(Files, TheOtherModesDoAsTheySay) {
  write("a", "old\n");
  EXPECT_TRUE(contains(run({"--mode", "read-only"}, "cat a; echo new >a").all(), "old\n"));
  EXPECT_TRUE(contains(run({"--mode", "read-only"}, "echo new >a").err, "Read-only"));
  EXPECT_TRUE(
      printed(run({"--mode", "none"}, format("pwd; ! test -e {}", workspace_)), home_ + "\n"));
  EXPECT_EQ(host("cat a"), "old\n");
  EXPECT_EQ(run({"--mode", "in-place"}, "echo new >a; mkdir d").code, 0);
  EXPECT_EQ(host("cat a; stat -c %u:%g d"), format("new\n{}:{}\n", getuid(), getgid()));
}

TEST_F(Files, GrantsGiveWhatTheyNameWhereTheyName) {
  host(
      "cd ../outside; mkdir r w c; for f in r/f w/f c/f rf wf cf; do echo old >$f; chmod 600 $f; "
      "done");
  Words flags;
  for (const std::string kind : {"read", "write", "copy"}) {
    for (const char* suffix : {"", "f"}) {
      flags = flags + Words{"--" + kind, format("../outside/{0}{1}:/in/{0}{1}", kind[0], suffix)};
    }
  }
  EXPECT_TRUE(
      printed(run(flags, "cd /in; for f in r/f rf w/f wf c/f cf; do echo new >$f; cat $f; done"),
              "old\nold\nnew\nnew\nnew\nnew\n"));
  EXPECT_EQ(host("cd ../outside; cat r/f rf w/f wf c/f cf"), "old\nold\nnew\nnew\nold\nold\n");
}

TEST_F(Files, ACopiedSettingsFileCanBeReplaced) {
  write(home_ + "/.config/git/config", "[user]\nname = old\n");
  EXPECT_TRUE(printed(run({"--copy", "~/.config/git/config"},
                          "git config --global user.name new && git config user.name"),
                      "new\n"));
  EXPECT_EQ(host("git config user.name"), "old\n");
}

TEST_F(Files, GrantsNestWhateverTheirOrder) {
  host("mkdir -p out/frozen");
  EXPECT_TRUE(printed(run({"--read", "out/frozen", "--write", "out", "--read", "out"},
                          "touch lost out/kept; ! touch out/frozen/x"),
                      ""));
  EXPECT_EQ(host("find . -type f"), "./out/kept\n");
}

TEST_F(Files, AReadGrantInsideAWriteGrantCannotBeMovedAside) {
  write(".git/hooks/pre-commit", "old\n");
  run({"--mode", "in-place", "--read", ".git/hooks"},
      "mv .git g; mkdir -p .git/hooks; echo new >.git/hooks/pre-commit; touch .git/index");
  EXPECT_EQ(host("cat .git/hooks/pre-commit; ls .git"), "old\nhooks\nindex\n");
}

TEST_F(Files, SystemPathsCanBeHidden) {
  const std::string script =
      "cat /proc/version /etc/services /sys/class/net/lo/mtu 2>/dev/null | head -c 1 | wc -c";
  EXPECT_TRUE(printed(
      run({"--hide", "/proc/version", "--hide", "/etc/services", "--hide", "/sys/class"}, script),
      "0\n"));
  EXPECT_TRUE(printed(run(script), "1\n"));
}

TEST_F(Files, APatternThatHidesNothingForItsSyntaxIsRefused) {
  write("a,b", "secret\n");
  for (const char* flag : {"--hide", "--private"}) {
    for (const char* pattern : {".env,b", "{a,b}", "$PWD/a", "a\\b"})
      EXPECT_TRUE(refused(run({flag, pattern}, "echo ran"), {pattern}));
  }
  EXPECT_TRUE(printed(run({"--hide", "a,b", "--hide", "c[,]d"}, "ls"), ""));
  EXPECT_TRUE(printed(run("ls"), "a,b\n"));
}

TEST_F(Files, APatternWithALookAlikeAtItsEdgeIsRefused) {
  write(".env", "dummy\n");
  const std::map<std::string, std::string> patterns = {{".env\u00a0", "U+00A0 (a no-break space)"},
                                                       {".env\u200b", "U+200B"},
                                                       {"\ufeff.env", "byte order mark"},
                                                       {"\u201c.env\u201d", "curly quote"},
                                                       {".env\r", "carriage return"},
                                                       {"keys\u2060/**", "U+2060"}};
  for (const char* flag : {"--hide", "--hide-at-start", "--private", "--protect"}) {
    for (const auto& [pattern, name] : patterns)
      EXPECT_TRUE(refused(run({flag, pattern}, "cat .env"), {name})) << flag;
  }
  write("a\u00a0", "dummy\n");
  for (const char* pattern : {"a\u00a0", "a[\u00a0]"})
    EXPECT_TRUE(printed(run({"--hide", pattern}, "ls"), "")) << pattern;
  EXPECT_TRUE(printed(run({"--protect", "a[\u00a0]"}, "ls; rm a*"), "a\u00a0\n"));
  stockade({"apply", "last"});
  EXPECT_EQ(host("cat a*"), "dummy\n");
}

TEST_F(Files, APatternRootedAsInGitignoreIsRefused) {
  write("key.pem", "secret\n");
  for (const char* flag : {"--hide", "--private"})
    EXPECT_TRUE(refused(run({flag, "/*.pem"}, "cat key.pem"), {"write *.pem"}));
  host("mkdir etc");
  for (const char* pattern : {"*.pem", "/absent", "/etc/absent"})
    EXPECT_TRUE(printed(run({"--hide", pattern}, "echo ran"), "ran\n")) << pattern;
}

TEST_F(Files, OddNamesAndLongStateDirectoriesWork) {
  state_ = format("{}/{},a:b c\\", base_, std::string(200, 's'));
  environment_[2] = "STOCKADE_HOME=" + state_;
  directory_ = workspace_ + "/a,b:c \\ \xff\n";
  write(directory_ + "/f", "found\n");
  EXPECT_TRUE(printed(run("cat f; touch g"), "found\n"));
}

TEST_F(Files, PrivateDirectoriesStartEmptyAndLeaveTheHostsAlone) {
  write(home_ + "/host-file", "");
  EXPECT_TRUE(printed(run("echo ~; ls -A ~ ; mkdir -p ~/.cache/x && touch ~/.cache/x/y "
                          "/var/tmp/canary-y /tmp/canary-y"),
                      home_ + "\n"));
  EXPECT_EQ(host("ls -A ~; ! ls /var/tmp/canary-y; ! ls /tmp/canary-y"), "host-file\n");
}

TEST_F(Files, WhateverATaskLeavesIsRemoved) {
  write(outside_ + "/canary", "alive");
  EXPECT_EQ(run(format("for d in . ~ /tmp; do cd $d; mkdir -p a/b; ln -s {} a/link; mkfifo a/fifo; "
                       "chmod 0 a/b a; test $d = /tmp || chmod 0 .; done",
                       outside_))
                .code,
            0);
  EXPECT_EQ(stockade({"rm", "last"}).code, 0);
  EXPECT_EQ(host("ls ../state/tasks"), "");
  EXPECT_EQ(host("cat ../outside/canary"), "alive");
}

TEST_F(Files, TheUmaskAndTheWorkingDirectoryFollowTheCaller) {
  host("mkdir pkg");
  EXPECT_EQ(host("umask 077; $S --cwd pkg -- sh -c 'umask; pwd; cat /etc/hostname'"),
            format("0077\n{}/pkg\nstockade\n", workspace_));
  EXPECT_TRUE(printed(run({"--workspace", ".:/src", "--cwd", "pkg"}, "pwd"), "/src/pkg\n"));
  EXPECT_TRUE(refused(run({"--cwd", "absent"}, "echo ran"), {"process.cwd", "absent"}));
}

TEST_F(Files, ASocketIsReachableOnlyByAWriteGrant) {
  const Server server(Server::saying("hello"), outside_ + "/s");
  host("chmod 700 ../outside/s");
  const std::string script = kConnect + outside_ + "/s";
  EXPECT_NE(run({"--read", outside_}, script).code, 0);
  EXPECT_NE(run({"--workspace", outside_}, script).code, 0);
  EXPECT_TRUE(refused(run({"--read", outside_ + "/s"}, script), {"--write"}));
  EXPECT_EQ(server.connections(), 0);
  EXPECT_TRUE(printed(run({"--write", outside_ + "/s"}, script), "hello"));
}

TEST_F(Files, HiddenPathsAreGoneInEveryMode) {
  host(
      "mkdir -p secrets/deep a/b; for f in .env secrets/deep/k a/b/x.pem a/b/plain; do echo $f "
      ">$f; done");
  const auto hide = [](const std::string& mode) {
    const char* flag = hide_flag(mode);
    return Words{"--mode", mode, flag, ".env", flag, "secrets/**", flag, "**/*.pem"};
  };
  const std::string script = "find . -type f -exec cat {} + 2>/dev/null | sort";
  for (const char* mode : {"copy", "read-only", "in-place"}) {
    EXPECT_TRUE(printed(run(hide(mode), script), "a/b/plain\n")) << mode;
    EXPECT_TRUE(
        printed(run({"--mode", mode}, script), ".env\na/b/plain\na/b/x.pem\nsecrets/deep/k\n"));
  }
  EXPECT_TRUE(printed(run(hide("copy") + Words{"--read", "secrets/deep", "--read", "a:/again"},
                          "ls -A secrets /again/b"),
                      "/again/b:\nplain\n\nsecrets:\n"));
}

TEST_F(Files, AHideHoldsWhenTheHostReplacesOrMakesThePath) {
  const std::string script =
      "echo ready; read go; cat .env keys/a conf/key later new/key plain 2>/dev/null; true";
  Words hide;
  for (const char* pattern : {".env", "keys/**", "conf/key", "later", "new/key"})
    hide = hide + Words{"--hide", pattern};
  for (const Words& flags :
       std::vector<Words>{{"--mode", "copy"},
                          {"--mode", "read-only"},
                          {"--mode", "none", "--read", ".", "--cwd", workspace_}}) {
    host("rm -rf * .env; mkdir keys conf; echo dummy | tee .env keys/a conf/key");
    Child task = start(flags + hide, script);
    task.await_output("ready");
    host(
        "echo dummy >t; mv t .env; rm -r keys; mv conf old; mkdir keys conf new; "
        "echo dummy | tee keys/a conf/key later new/key; echo shown >plain");
    const Outcome outcome = finish(task, "\n");
    EXPECT_TRUE(printed(outcome, flags[1] == "copy" ? "ready\n" : "ready\nshown\n")) << flags[1];
    EXPECT_EQ(outcome.result["enforced"]["hidden_at_start"].texts(), Words());
  }
}

TEST_F(Files, ATaskMayMakeAHiddenPathThatTheHostLacks) {
  EXPECT_EQ(run({"--apply", "--hide", "new/key"}, "mkdir new; echo made >new/file").code, 0);
  EXPECT_EQ(host("cat new/file"), "made\n");
}

TEST_F(Files, AHideThatCouldNotHoldIsRefused) {
  host("mkdir keys out; echo dummy | tee .env keys/a out/key; ln -s out/key link");
  for (const char* pattern : {".env", "keys", "keys/**", "absent", "absent/key", "*.pem", "**/a"}) {
    EXPECT_TRUE(refused(run({"--mode", "in-place", "--hide", pattern}, "echo ran"),
                        {pattern, "--mode copy", "--hide-at-start"}));
  }
  for (const char* pattern : {"out/key", "out/absent", "**/key", "link"})
    EXPECT_TRUE(refused(run({"--write", "out", "--hide", pattern}, "echo ran"), {"--copy"}));
  EXPECT_TRUE(printed(run({"--write", "out", "--hide", ".env"}, "! cat .env"), ""));
  EXPECT_TRUE(printed(run({"--write", "out", "--hide", "out"}, "! ls out"), ""));
  // A later run cannot make the place writable either.
  EXPECT_EQ(run({"--hide", "out/key"}, "true").code, 0);
  EXPECT_TRUE(refused(stockade({"fork", "last", "--write", "out"}), {"out/key"}));
  EXPECT_TRUE(printed(stockade({"fork", "last", "--write", "out", "--hide-at-start", "out/key",
                                "--", "sh", "-c", "! cat out/key"}),
                      ""));
}

TEST_F(Files, AShippedPatternIsMatchedAtTheStartAndTheResultSaysSo) {
  write(".env", "dummy\n");
  const Words strict = {"--policy", "strict", "--mode", "in-place"};
  const Outcome outcome = run(strict, "! cat .env");
  EXPECT_TRUE(printed(outcome, ""));
  EXPECT_EQ(outcome.result["enforced"]["hidden_at_start"].texts(), (Words{".env", ".env.*"}));
  EXPECT_TRUE(contains(outcome.err, ".env is matched at the start"));
  for (const char* subcommand : {"resume", "fork"})
    EXPECT_TRUE(printed(stockade({subcommand, "last"}), ""));
  const Words asked = strict + Words{"--hide", ".env"};
  EXPECT_TRUE(refused(run(asked, "echo ran"), {".env"}));
  EXPECT_EQ(stockade(Words{"digest"} + asked).out, stockade(Words{"digest"} + strict).out);
}

TEST_F(Files, NoRenameLinkOrUnmountUncoversAHiddenPath) {
  write("d/key", "dummy secret");
  write("d/plain", "");
  const std::string script =
      "ln d/key l; mv d e; mkdir /tmp/m; cat l e/key d/key; "
      "unshare -Urm sh -c 'umount d/key; umount d; mount --bind . /tmp/m; cat d/key /tmp/m/d/key'; "
      "true";
  for (const char* mode : {"copy", "in-place"}) {
    EXPECT_TRUE(printed(run({"--nested", "--mode", mode, hide_flag(mode), "d/key"}, script), ""))
        << mode;
  }
  EXPECT_EQ(host("cat d/key"), "dummy secret");
}

TEST_F(Files, HidingALinkHidesWhatItLeadsTo) {
  host(
      "mkdir -p .git conf vault; echo dummy >conf/real.env; echo dummy >vault/k; ln -s "
      "conf/real.env .env; "
      "ln -s vault secrets; ln -s nowhere .env.local; ln -s ../absent-hooks .git/hooks");
  const std::string script = "cat .env conf/real.env secrets/k vault/k 2>/dev/null; true";
  for (const char* mode : {"copy", "in-place"}) {
    EXPECT_TRUE(printed(
        run({"--mode", mode, hide_flag(mode), ".env*", hide_flag(mode), "secrets/**"}, script), ""))
        << mode;
  }
  EXPECT_TRUE(printed(run(script), "dummy\ndummy\ndummy\ndummy\n"));
}

TEST_F(Files, HidingADirectoryOfManyFilesTakesOneMark) {
  host("mkdir s; cd s; seq 20000 | xargs touch");
  Child task = start({"--hide", "s/**"}, "ls -A s | wc -l; cat");
  EXPECT_EQ(task.await_output("\n"), "0\n");
  EXPECT_LT(std::stoi(host(format("find {} 2>/dev/null | wc -l", state_))), 100);
  EXPECT_EQ(finish(task).code, 0);
}

TEST_F(Files, ALinkPlantedInTheWorkspaceDoesNotSteerAGrant) {
  host("ln -s ../outside out");
  host("ln -s workspace ../alias; mkdir ../granted; ln -s ../outside ../granted/cache");
  for (const Words& flags :
       std::vector<Words>{{"--write", "out"},
                          {"--workspace", "../alias", "--write", "out"},
                          {"--read", base_ + "/alias/out"},
                          {"--mode", "none", "--write", "out"},
                          {"--write", "../granted", "--write", "../granted/cache:/c"},
                          {"--result", "out/r"},
                          {"--result", "out/r", "--memory", "bad"},
                          {"--write", "../granted", "--result", "../granted/cache/r"}}) {
    EXPECT_TRUE(refused(run(flags, "touch out/x"), {"is a link that leads out of"}))
        << join(flags, " ");
  }
  EXPECT_EQ(host("ls ../outside"), "");
  EXPECT_EQ(run({"--write", outside_}, "touch out/x").code, 0);
}

TEST_F(Files, BadGrantsAreRefused) {
  EXPECT_TRUE(refused(run({"--read", "absent"}, "echo ran"), {"--read", "absent"}));
  EXPECT_TRUE(refused(run({"--read", "/proc"}, "echo ran"), {"/proc"}));
  EXPECT_TRUE(refused(run({"--read", "/proc/self:/p"}, "echo ran"), {"kernel"}));
  EXPECT_TRUE(refused(run({"--read", outside_ + ":/"}, "echo ran"), {"PATH:INSIDE"}));
  EXPECT_TRUE(refused(run({"--read", outside_ + ":/usr/absent"}, "echo ran"), {"/usr/absent"}));
  EXPECT_TRUE(
      refused(run({"--read", outside_ + ":/x", "--read", home_ + ":/x"}, "echo ran"), {"both"}));
  EXPECT_TRUE(printed(run({"--read-if-present", "absent"}, "echo ran"), "ran\n"));
}

TEST_F(Files, TheHomeDirectoryAndTheRootMustBeNamed) {
  write(home_ + "/f", "found\n");
  for (const std::string& directory : {home_, base_, std::string("/")}) {
    directory_ = directory;
    EXPECT_TRUE(refused(run("echo ran"), {"--workspace"})) << directory;
  }
  directory_ = home_;
  EXPECT_TRUE(printed(run({"--workspace", "."}, "cat ~/f"), "found\n"));
}

TEST_F(Files, GitSeesACleanRepositoryOfItsOwn) {
  make_repository();
  const Outcome outcome = run({"--quiet"}, "echo x >a; git add .; git status --porcelain");
  EXPECT_TRUE(printed(outcome, "A  a\n"));
  EXPECT_EQ(outcome.err, "");
}

TEST_F(Files, ABranchThatChangesHooksCanBeCheckedOut) {
  make_repository();
  host(
      format("git switch -qc other; mkdir .githooks; echo new >.githooks/pre-commit; git add .; "
             "{} commit -qm hook; git switch -q main",
             kGit));
  EXPECT_TRUE(printed(run("git switch -q other && cat .githooks/pre-commit"), "new\n"));
  EXPECT_TRUE(contains(stockade({"apply", "last"}).out, "protected .githooks/pre-commit"));
}

TEST_F(Files, ACommitInALinkedWorktreeLeavesTheMainCheckoutAlone) {
  make_repository();
  host("git worktree add -q ../outside/linked");
  const std::string before = listing(workspace_);
  directory_ = outside_ + "/linked";
  EXPECT_TRUE(
      printed(run(format("echo two >tracked; {} commit -qam second; git log --format=%s; ls {}",
                         kGit, workspace_)),
              "second\nfirst\n"));
  EXPECT_EQ(listing(workspace_), before);
}

TEST_F(Files, AForgedWorktreePointerGrantsNothing) {
  make_repository();
  host(
      "git worktree add -q ../outside/linked; mkdir ../outside/forged; cp ../outside/linked/.git "
      "../outside/forged");
  directory_ = outside_ + "/forged";
  EXPECT_TRUE(printed(run(format("! test -e {}/.git", workspace_)), ""));
}

TEST_F(RootFiles, ADirectoryThatExistedCanBeRenamed) {
  host("mkdir d; touch d/f");
  EXPECT_TRUE(printed(run("perl -e 'rename \"d\", \"e\" or die $!'; ls e"), "f\n"));
}

TEST_F(RootFiles, AWorkspaceOfAnotherOwnerIsWritableAndStaysTheirs) {
  host("echo old >f; chown -R 4000:4001 .; chmod 600 f");
  EXPECT_TRUE(printed(run("echo new >>f; cat f"), "old\nnew\n"));
  EXPECT_EQ(run({"--mode", "in-place"}, "touch g").code, 0);
  EXPECT_EQ(host("stat -c %u:%g g"), "4000:4001\n");
}

TEST_F(RootFiles, AGrantedDeviceOpensAndNoOtherDoes) {
  host("mknod -m 600 ../outside/zero c 1 5; mknod -m 666 zero c 1 5");
  EXPECT_TRUE(
      printed(run({"--write", outside_ + "/zero"}, "head -c 3 ../outside/zero | wc -c"), "3\n"));
  EXPECT_TRUE(printed(run({"--mode", "in-place"}, "head -c 3 zero | wc -c"), "0\n"));
}

TEST_F(RootFiles, AMountInTheWorkspaceIsThereAndIsCopiedToo) {
  host("mkdir 'a b'");
  EXPECT_EQ(
      host("unshare -m sh -ec 'mount -t tmpfs none \"a b\"; cd a*; echo old >f; echo dummy >k; "
           "mkdir in; "
           "mount -t tmpfs none in; echo deep >in/f; cd ..; "
           "$S --hide \"*/k\" -- sh -c \"echo new >>a\\ b/f; cat a*/f a*/in/f; ls a*\"; cat a*/f'"),
      "old\nnew\ndeep\nf\nin\nold\n");
}

TEST_F(RootFiles, TheHostsRootCanBeTheWorkspaceOnceNamed) {
  write(outside_ + "/small-root.sh", format(R"(
    mount --bind . .; cd "$PWD"
    mkdir dev etc proc run sys usr old programs
    for name in dev proc run sys usr; do mount --rbind /$name $name; done
    mount --bind {} programs
    cp -a /bin /lib /lib64 .; echo found >f
    pivot_root . old; umount -l old
    STOCKADE_HOME=/state /programs/stockade run --workspace / --mode read-only -- sh -c 'pwd; cat f; ls proc; ! ls state'
)",
                                            world().programs));
  EXPECT_EQ(host("unshare -m sh -e ../outside/small-root.sh"), "/host\nfound\n");
}

// No kernel can idmap a ramfs, but a base is a copy in the state directory, and needs no such
// idmap. No kernel can keep an upper layer on an overlay.
TEST_F(RootFiles, WhereNoOverlayIsPossibleTheWorkspaceIsReallyCopied) {
  const std::string task =
      "echo old >f; chmod 600 f; ln -s f l; mkdir d; echo dummy >d/k; "
      "$S --hide d/k --result ../r -- sh -c 'echo new >>l; cat f; ls d'; cat f; "
      "grep -Eo 'copied|overlay' ../r";
  write(outside_ + "/task.sh", task);
  EXPECT_EQ(host("unshare -m sh -ec 'mount -t ramfs none .; cd $PWD; . ../outside/task.sh'"),
            "old\nnew\nold\noverlay\n");
  EXPECT_TRUE(refused(
      try_host(
          "unshare -m sh -ec 'mount -t ramfs none .; cd $PWD; $S --mode in-place -- echo ran'"),
      {"idmapped", "--mode copy"}));
  EXPECT_EQ(host("cd ../outside; mkdir l u w m; unshare -m sh -ec 'mount -t overlay -o "
                 "lowerdir=l,upperdir=u,workdir=w none m; "
                 "export STOCKADE_HOME=$PWD/m; cd ../workspace; . ../outside/task.sh'"),
            "old\nnew\nold\ncopied\n");
}

TEST_F(UserFiles, AFailedGitMoveOfAFolderNamesTheCure) {
  host("git init -q; mkdir d; touch d/f; git add d");
  EXPECT_TRUE(contains(run("git mv d e").err, "stockade setup"));
  EXPECT_FALSE(contains(run("git mv d/f f").err + run("git status -s; false").err, "git mv"));
}

TEST_F(UserFiles, AMountInTheWorkspaceIsNamedInTheRefusal) {
  host("mkdir inner");
  EXPECT_TRUE(refused(try_host("unshare -Urm sh -ec 'mount -t tmpfs none inner; $S -- echo ran'"),
                      {workspace_ + "/inner"}));
}

}  // namespace
}  // namespace stockade::test
