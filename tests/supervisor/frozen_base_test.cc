// The frozen base as a task sees it: what is in it, what is kept out, and what a layer keeps.
#include <sys/file.h>

#include <csignal>
#include <thread>

#include "base/text.h"
#include "store/layers/layer_store.h"
#include "tests/support/confined.h"
#include "tests/support/imaged.h"

namespace stockade::test {
namespace {

class FrozenBase : public Scratch {
 protected:
  // No test here sends a request to the provider.
  void SetUp() override {
    write(state_ + "/config.toml",
          "[providers.local]\napi = 'openai'\nbase_url = 'http://localhost:9/v1'\n");
    host("chmod 700 ../state");
  }

  // `verb` is "fork" or "resume".
  Outcome later(const char* verb, const std::string& id, const Words& flags,
                const std::string& script) const {
    return stockade(Words{verb} + flags + Words{id, "--", "sh", "-c", script});
  }
  std::string ended(const Words& flags, const std::string& script = "true") {
    const Outcome outcome = run(flags, script);
    EXPECT_EQ(outcome.code, 0) << outcome;
    return outcome.result["id"].text();
  }
  // Runs `change` on the host once the task has started, and then `script` in the task.
  Outcome meanwhile(const Words& flags, const std::string& change, const std::string& script) {
    Child task = start(flags, "echo ready; read go; " + script);
    task.await_output("ready\n");
    host(change);
    Outcome outcome = finish(task, "\n");
    outcome.out.erase(0, std::string_view("ready\n").size());
    return outcome;
  }
  std::string stored(const std::string& text) const {
    return try_host(format("grep -rlsD skip {} ../state", text)).out;
  }

  // Starts a task that has matched its patterns, and waits to copy until `held_` is closed.
  Child start_held(const std::string& arguments) {
    held_ = open_at(AT_FDCWD, std::string(trim(host("ls -d $STOCKADE_HOME/bases/*"))), O_RDONLY);
    lock(held_.get(), LOCK_EX);
    Child task(launch({"sh", "-c", format("exec $S {} 2>&1", arguments)}));
    task.await_output("waiting for another task's copy");
    return task;
  }

  // Runs a script with the state directory on a file system of its own.
  std::string with_state_on(const std::string& mount, const std::string& script) const {
    write(outside_ + "/script.sh", "K=${S%% *}\n" + script);
    return host(
        format("unshare -m {} sh -ec 'mount {} ../state; chmod 700 ../state; exec {} sh -e "
               "../outside/script.sh'",
               world().is_root ? "" : "-Uc --keep-caps", mount,
               world().is_root ? "" : "setpriv --ambient-caps -all --inh-caps -all"));
  }

  const Words provider_ = {"--provider", "local"};
  Fd held_;
};
using RootFrozenBase = FrozenBase;

TEST_F(FrozenBase, WhatTheHostDoesMeanwhileIsNotSeen) {
  host("echo a >a; echo b >b; echo CANARY >.env");
  const Outcome outcome =
      meanwhile({"--hide", ".env*", "--hide", "../outside/*.key"},
                "echo CANARY >.env.local; mv a moved; rm b", "ls -A; cat * .env*; :");
  EXPECT_TRUE(printed(outcome, "a\nb\na\nb\n"));
  EXPECT_EQ(outcome.result["enforced"]["hidden_at_start"].texts(), Words{"../outside/*.key"});
  EXPECT_EQ(stored("CANARY"), "");
  EXPECT_TRUE(printed(run("cat .env.local; ls"), "CANARY\nmoved\n"));
  EXPECT_NE(stored("CANARY"), "");
}

TEST_F(FrozenBase, CopyGrantsAreFrozenAndCachesAndReadGrantsAreNot) {
  host(
      "cd ../outside; mkdir copy cache read; for d in *; do echo old >$d/f; done; mkdir "
      "../workspace/data");
  const Words flags = {"--copy", "../outside/copy", "--cache", "../outside/cache",
                       "--read", "../outside/read", "--read",  "data",
                       "--hide", "**/*.key"};
  const char* look = "cd ../outside; cat copy/f cache/f read/f";
  const Outcome outcome = meanwhile(flags, "for f in ../outside/*/f; do echo new >$f; done", look);
  EXPECT_TRUE(printed(outcome, "old\nnew\nnew\n"));
  EXPECT_EQ(outcome.result["enforced"]["hidden_at_start"].texts(), Words{"**/*.key"});
  EXPECT_TRUE(printed(later("fork", "last", {}, look), "old\nnew\nnew\n"));
  EXPECT_EQ(host("find ../state/layers -name f | wc -l"), "1\n");
}

TEST_F(FrozenBase, ALaterRunHidesWhatOnlyTheBaseStillHas) {
  host(
      "mkdir keys conf; for f in keys/a.key b.key conf/real open; do echo $f >$f; done; ln -s "
      "conf/real link");
  const std::string id = ended({});
  host("mv keys moved; rm -r b.key link conf");
  const char* look = "cat keys/a.key b.key conf/real open 2>/dev/null; :";
  EXPECT_TRUE(printed(later("fork", id, {}, look), "keys/a.key\nb.key\nconf/real\nopen\n"));
  for (const char* verb : {"fork", "resume"}) {
    EXPECT_TRUE(printed(
        later(verb, id, {"--hide", "**/*.key", "--hide", "link", "--check", "! cat b.key"}, look),
        "open\n"));
    EXPECT_TRUE(printed(stockade({"diff", "last"}), ""));
  }
}

TEST_F(FrozenBase, ANewProviderIsNotShownCredentialsThatOnlyTheBaseStillHas) {
  host(format(R"({0} init -q; echo tracked >.env.test; git add .; {0} commit -qm first
    echo CANARY >.env; echo _authToken=CANARY >.npmrc; git remote add o https://me:CANARY@git.test/r)",
              kGit));
  const std::string id = ended({});
  host(
      "git rm -qf .env.test; mv .env moved; echo harmless >.npmrc; git add .npmrc; git remote rm "
      "o");
  const char* look = "cat .env* .npmrc; git remote get-url o";
  EXPECT_TRUE(printed(later("fork", id, {}, look),
                      "CANARY\ntracked\n_authToken=CANARY\nhttps://me:CANARY@git.test/r\n"));
  for (const char* verb : {"fork", "resume"}) {
    const Outcome outcome = later(verb, id, provider_, look);
    EXPECT_TRUE(printed(outcome, "tracked\nhttps://git.test/r\n"));
    EXPECT_TRUE(contains(outcome.err, "provider: .env, .npmrc;"));
  }
}

TEST_F(FrozenBase, ALaterRunTakesFromTheHostOnlyWhatItExposes) {
  host(
      "git init -q; git remote add o https://me:CANARY@git.test/r; mkdir -m 750 app; "
      "for f in app/.env .env.other app/code; do echo old-$f >$f; done");
  const std::string id = ended(provider_);
  EXPECT_EQ(stored("CANARY") + stored("old-app/.env"), "");
  host("echo new >app/code; touch app/more; chmod 700 app; git remote add later /later");
  const char* look = "cat app/.env .env.other app/*; stat -c %a app; git remote";
  EXPECT_TRUE(printed(later("fork", id, {}, look), "old-app/code\n750\no\n"));
  for (const char* verb : {"fork", "resume"}) {
    EXPECT_TRUE(printed(later(verb, id, {"--expose", "app/.env"}, look),
                        "old-app/.env\nold-app/code\n750\no\n"));
    EXPECT_TRUE(printed(stockade({"diff", "last"}), ""));
  }
  EXPECT_EQ(stored("CANARY") + stored("old-.env.other"), "");
  host("echo newer >app/.env");
  EXPECT_TRUE(
      printed(later("resume", id, {"--expose", ".git"}, "cat app/.env; git remote get-url o"),
              "old-app/.env\nhttps://me:CANARY@git.test/r\n"));
}

TEST_F(RootFrozenBase, AForkWithoutAnInnerGrantSeesWhatItCovered) {
  host("mkdir inner; echo beneath >inner/f; echo CANARY >inner/key");
  EXPECT_EQ(host("unshare -m sh -ec 'mount -t tmpfs none inner; echo mounted >inner/f; "
                 "$S --hide inner/key -- cat inner/f'"),
            "mounted\n");
  EXPECT_TRUE(printed(later("fork", "last", {}, "cat inner/*"), "beneath\n"));
  EXPECT_EQ(stored("CANARY"), "");
}

TEST_F(FrozenBase, APrivateFileStaysPrivateWhereverTheHostMovesIt) {
  host(
      "mkdir data; for f in data/list aliased open; do echo text >$f; done; ln aliased "
      "../outside/secret");
  const std::string id = ended({"--private", "data/*", "--private", "../outside/secret"});
  host("mv data elsewhere; rm ../outside/secret");
  for (const auto& [path, opened] : {std::pair{"open", 0U}, {"data/list", 1U}, {"aliased", 1U}}) {
    EXPECT_TRUE(printed(later("fork", id, {}, format("cat {}", path)), "text\n"));
    EXPECT_EQ(report({"audit", "last"})["private"].items().size(), opened) << path;
  }
}

TEST_F(FrozenBase, WhatAppearsBetweenTheSearchAndTheCopyIsJudgedToo) {
  host(format("{0} init -q; echo tracked >.env.test; git add .; {0} commit -qm first", kGit));
  ended({});
  host("rm ../state/bases/*/manifest");
  Child task = start_held(
      "--provider local --hide '*.pem' --expose .env.shown --private 'p*' -- "
      "sh -c 'cat .env* *.pem p* .git/config'");
  host(
      "echo CANARY >.env; echo CANARY >a.pem; echo exposed >.env.shown; touch .env.test; "
      "echo text >private; git remote add o https://me:CANARY@git.test/r");
  held_.close();
  const Outcome outcome = task.finish();
  EXPECT_TRUE(contains(outcome.out, "exposed\ntracked\n"));
  EXPECT_TRUE(contains(outcome.out, "/.env became a credential file"));
  EXPECT_EQ(report({"audit", "last"})["private"].items().size(), 1U);
  EXPECT_EQ(stored("CANARY"), "");

  // This file has been scanned by the time that it gains its token.
  host("echo harmless >.npmrc");
  Child second = start_held("--provider local --hide '*.pem' -- cat .npmrc");
  host("echo _authToken=CANARY >.npmrc");
  held_.close();
  EXPECT_TRUE(contains(second.finish().out, "/.npmrc became a credential file"));
  EXPECT_EQ(stored("CANARY"), "");
}

TEST_F(FrozenBase, TheFirstCopyShowsProgressAndCanBeInterrupted) {
  ended({});
  host("head -c 3M /dev/zero >big");
  const char* look = "cd ../state; ls tasks layers; find . -name big";
  const std::string before = host(look);
  for (const bool is_interrupted : {true, false}) {
    Child task = start_held("-- echo ran");
    const pid_t supervisor = children_of(task.pid()).at(0);
    kill(supervisor, SIGSTOP);
    EXPECT_TRUE(eventually([&] { return contains(status_field(supervisor, "State"), "T"); }));
    if (is_interrupted) task.kill(SIGINT);
    std::this_thread::sleep_for(std::chrono::seconds(2));  // Until the next report is due.
    held_.close();
    kill(supervisor, SIGCONT);
    const Outcome outcome = task.finish();
    EXPECT_EQ(outcome.code == 0, !is_interrupted) << outcome;
    EXPECT_TRUE(contains(outcome.out, is_interrupted ? "the copy was interrupted" : "3 of 3 MiB"));
    EXPECT_EQ(host(look) == before, is_interrupted) << host(look);
  }
}

TEST_F(FrozenBase, AFileThatKeepsChangingIsNamed) {
  host("head -c 64M /dev/zero >busy; echo quiet >quiet");
  Child writer(launch({"perl", "-e",
                       "open F, '+<busy'; syswrite STDOUT, 'on'; $end = time + 60; "
                       "while (time < $end) { sysseek F, 0, 0; syswrite F, $n++ }"}));
  writer.await_output("on");
  Outcome outcome;
  EXPECT_TRUE(eventually(
      [&] { return contains((outcome = run("cat quiet")).err, "/busy kept changing"); }));
  EXPECT_TRUE(printed(outcome, "quiet\n"));
  writer.kill(SIGKILL);
  writer.finish();
  EXPECT_FALSE(contains(run("true").err, "kept changing"));
}

TEST_F(FrozenBase, AFileThatGoesBeforeItIsCopiedLeavesNoTrace) {
  host("echo old >edited");
  ended({});
  host("mkdir new; touch new/gone new/stays; echo new >edited");
  Child task = start_held("-- find . -type f -o -type c");
  host("rm new/gone edited");
  held_.close();
  const Outcome outcome = task.finish();
  EXPECT_EQ(outcome.code, 0) << outcome;
  EXPECT_TRUE(contains(outcome.out, "\n./new/stays\n")) << outcome;
  EXPECT_FALSE(contains(outcome.out, "gone") || contains(outcome.out, "edited")) << outcome;
}

TEST_F(FrozenBase, AWriteThroughAMappingOnTheHostReachesTheNextTask) {
  EXPECT_EQ(host(R"py(python3 -c 'if 1:
    import mmap, os, time
    with open("f", "w+b") as file:
      file.truncate(4)
      page = mmap.mmap(file.fileno(), 4)
    for text in b"one ", b"two ":
      page[:] = text
      time.sleep(0.1)
      os.system("$S -- cat f")')py"),
            "one two ");
}

TEST_F(FrozenBase, ALargeFolderIsStoredOnceWhetherOrNotTasksHideIt) {
  host("mkdir data; head -c 2M /dev/zero >data/big; sleep 0.1");
  for (int round = 0; round < 2; ++round) {
    EXPECT_TRUE(printed(run("wc -c <data/big"), "2097152\n"));
    EXPECT_TRUE(printed(run({"--hide", "data"}, "ls"), ""));
    EXPECT_TRUE(printed(run({"--hide", "data/**"}, "ls -A . data"), ".:\ndata\n\ndata:\n"));
    EXPECT_TRUE(printed(run({"--read", "data"}, "ls data"), "big\n"));
    EXPECT_TRUE(printed(stockade({"diff", "last"}), ""));
  }
  EXPECT_EQ(host("find ../state -name big -type f | wc -l"), "1\n");
  host("echo more >>data/big");
  ended({"--hide", "data"});
  EXPECT_TRUE(printed(run("wc -c <data/big"), "2097157\n"));
}

TEST_F(FrozenBase, AfterALossOfPowerADamagedCopyIsMadeAgain) {
  host("echo whole >f; sleep 0.1");
  ended({});
  host("truncate -s 0 ../state/layers/*/tree/f");
  EXPECT_TRUE(printed(run("cat f"), ""));  // Within one boot a layer is trusted.
  host(R"(sed -i '1s/"boot":"./"boot":"x/' ../state/bases/*/manifest)");
  EXPECT_TRUE(printed(run("cat f"), "whole\n"));
}

TEST_F(FrozenBase, PlantedMarksAndWhiteoutsMeanNothing) {
  host("mkdir d e; echo kept >d/f; echo other >e/g; echo old >w");
  ended({});
  host(R"py(echo new >d/new; rm w; mknod w c 0 0; python3 -c 'if 1:
    import os
    for path, name, value in [("d", "opaque", b"y"), ("d", "redirect", b"/e"), ("d/new", "metacopy", b""), ("d/new", "whiteout", b"")]:
      for space in ["user"] + ["trusted"] * (os.getuid() == 0): os.setxattr(path, space + ".overlay." + name, value)')py");
  EXPECT_TRUE(printed(run("ls; cat d/*"), "d\ne\nkept\nnew\n"));
  EXPECT_TRUE(printed(stockade({"diff", "last"}), ""));
}

TEST_F(FrozenBase, AProjectThatCannotFitIsRefusedAtOnce) {
  host("mkdir data; fallocate -l 80M data/big; echo small >f");
  const std::string said = with_state_on("-t tmpfs -o size=64M none", R"(
    $S -- echo ran 2>&1 || echo $?; find ../state -name big -o -name f
    $S --read data -- sh -c 'cat f; wc -c <data/big'; $S --hide data -- ls)");
  EXPECT_TRUE(contains(said, "a copy needs 80.0 MiB"));
  EXPECT_TRUE(contains(said, "--read"));
  EXPECT_TRUE(said.ends_with("\n125\nsmall\n83886080\nf\n")) << said;
}

TEST_F(FrozenBase, WhereNoOverlayCanBeMountedTheBaseIsStillFrozen) {
  host("mkdir ../outside/l ../outside/u ../outside/w; echo old >f; echo gone >g");
  EXPECT_EQ(with_state_on("-t overlay -o userxattr,lowerdir=../outside/l,upperdir=../outside/u,"
                          "workdir=../outside/w none",
                          R"(
    $S --name t --result ../r -- sh -c 'echo task >h'; grep -c copied ../r
    echo new >f; rm g
    $K fork t -- cat f g h; $K resume t -- cat f g h; $K diff t
    $S -- sh -c 'cat *'; $K apply t; cat *)"),
            "1\nold\ngone\ntask\nold\ngone\ntask\nadded     h\nnew\nadded     h\nnew\ntask\n");
}

TEST_F(RootFrozenBase, WithReflinksAProjectLargerThanTheFreeSpaceTakesNoRoom) {
  host("truncate -s 320M ../outside/xfs; mkfs.xfs -q -m reflink=1 ../outside/xfs");
  EXPECT_EQ(with_state_on("-o loop ../outside/xfs", R"(
    cd ../state; mkdir project; export STOCKADE_HOME=$PWD/state; cd project
    free() { sync -f .; df -m --output=avail . | tail -1; }
    yes | head -c 150M >big; before=$(free); test $before -lt 150
    $S -- tail -1 big; echo n | dd of=big conv=notrunc status=none
    ${K} fork last -- head -1 big; $S -- head -1 big
    test $((before - $(free))) -lt 10)"),
            "y\ny\nn\n");
}

TEST_F(RootFrozenBase, AnOrdinaryUserCanEditAGroupsFileAndReadsNoMoreThanOutside) {
  host(format(R"(chown -R {0}:{0} ..; echo old >team; chown 1:4242 team; chmod 660 team
    mkdir -m 700 shut; echo CANARY >shut/f; echo CANARY >secret; chmod 600 secret)",
              kTestUser));
  const std::string script = "echo new >>team; cat team; cat secret shut/f 2>&1; ls";
  const std::string as_user = format("setpriv --reuid {0} --regid {0} --groups 4242 ", kTestUser);
  const std::string inside =
      host(format("{} $S --confinement auto -- sh -c '{}'", as_user, script));
  EXPECT_EQ(stored("CANARY"), "");
  EXPECT_EQ(inside, host(format("{} sh -c '{}'", as_user, script)));

  const std::string layers_after_a_start =
      format("sleep 0.1; {} $S --confinement auto -- true; ls ../state/layers", as_user);
  const std::string layers = host(layers_after_a_start);
  EXPECT_EQ(host(layers_after_a_start), layers) << "an unreadable file is no change";
}

TEST_F(FrozenBase, OnesOwnUnreadableFilesKeepTheirModesAndContents) {
  host("mkdir d; echo f >f; echo g >d/g; chmod 0 f d");
  EXPECT_TRUE(printed(run("stat -c %a f d; cat f d/g; chmod 700 f d; cat f d/g"), "0\n0\nf\ng\n"));
  EXPECT_TRUE(printed(later("fork", "last", {}, "cat f d/g"), "f\ng\n"));
}

TEST_F(FrozenBase, OnesOwnUnreadableFilesAreAppliedAndUndone) {
  host("mkdir d; echo f >f; echo g >d/g; chmod 200 f; chmod 400 d");
  EXPECT_EQ(run({"--private", "**/none"}, "true").code, 0);
  run("echo more >>f; chmod 700 d; mv d e; echo n >n; chmod 0 n");
  EXPECT_TRUE(printed(stockade({"apply", "-q", "last"}), ""));
  EXPECT_EQ(host("stat -c '%n %a %s' f n e/g"), "f 200 7\nn 0 2\ne/g 644 2\n");
  EXPECT_TRUE(printed(stockade({"undo", "-q"}), ""));
  EXPECT_EQ(host("stat -c '%n %a' *; stat -c %s f"), "d 400\nf 200\n2\n");
}

TEST_F(FrozenBase, ClosingOnesOwnFileUncoversNoSecret) {
  host(
      "mkdir d; echo KEY=secret >d/.env; echo //a.test/:_authToken=secret >.npmrc; chmod 0 d "
      ".npmrc");
  const std::string look = "chmod -f 700 d .npmrc; cat d/.env .npmrc | grep -c secret; true";
  EXPECT_TRUE(printed(run(look), "2\n"));
  EXPECT_TRUE(printed(run({"--hide", "d/.env"}, look), "1\n"));
  host("ln -s d/.env link");
  EXPECT_TRUE(printed(run({"--hide", "link"}, look), "1\n"));
  EXPECT_TRUE(printed(run(provider_, look), "0\n"));
}

// `kMake` gives files all that a task can, and `kDescribe` prints it.
constexpr const char* kMake = R"sh(mkdir -p kept/d; cd kept; echo a >a; ln a d/same; mkfifo pipe
  truncate -s 64M holes; echo end >>holes; ln -s a link; cp a set; chmod 6751 set; chmod 1770 d
  setfacl -m u:$(id -u):r a; setfacl -d -m g:$(id -g):rx d
  python3 -c 'import os; os.setxattr("a", "user.note", b"kept")'; touch -d 2001-01-01 a; cd ..;)sh";
constexpr const char* kDescribe = R"sh(cd kept; stat -c '%n %a %F' * d/*; stat -c '%Y %h' a
  test a -ef d/same && echo linked; test $(stat -c %b holes) -lt 99 && echo sparse
  find . ! -user $(id -u); getfacl -cn a d | sed "s/:$(id -u):/:me:/; s/:$(id -g):/:me:/"
  python3 -c 'import os; print(os.getxattr("a", "user.note"))'; cd ..;)sh";

TEST_F(FrozenBase, ALayerKeepsAllThatATaskCanMake) {
  const std::string once = host(format("cd ../outside; {} {}", kMake, kDescribe));
  const std::string look = format("{0} cd; {0}", kDescribe);
  const std::string id = detach({});
  ASSERT_EQ(stockade({"exec", id, "--", "sh", "-ec", format("{0} cd; {0}", kMake)}).code, 0);
  const std::string checkpoint(trim(stockade({"checkpoint", id}).out));
  stockade({"cancel", "--grace", "0", id});
  EXPECT_TRUE(printed(later("fork", checkpoint, {}, look), once + once));
  EXPECT_TRUE(printed(later("fork", id, {}, look), once + once));
  EXPECT_TRUE(printed(later("resume", id, {"--user", "root"}, look), once + once));

  EXPECT_EQ(stockade({"cp", id + ":kept/set", "../outside/copied"}).code, 0);
  EXPECT_EQ(stockade({"apply", id}).code, 0);
  EXPECT_EQ(host("stat -c %a ../outside/copied kept/set"), "751\n751\n");
  later("fork", id, {"--write", "../outside"}, "cp -a kept/set ../outside/written");
  EXPECT_EQ(host("find ../outside/written ! -perm /6000"), "../outside/written\n");
}

TEST_F(FrozenBase, ABaseKeepsAllThatTheHostHas) {
  const std::string expected = host(std::string(kMake) + kDescribe);
  EXPECT_TRUE(printed(run(kDescribe), expected));
}

TEST_F(RootFrozenBase, ALayerKeepsOtherOwnersAndOutlastsADisk) {
  const std::string look = format("{} stat -c %u:%g theirs; getfacl -cn theirs", kDescribe);
  const Outcome made =
      run({"--user", "root", "--disk", "200M"},
          format("{} touch theirs; chown 7:8 theirs; setfacl -m u:9:r theirs; {}", kMake, look));
  ASSERT_TRUE(contains(made.out, "linked\nsparse\n"));
  ASSERT_TRUE(contains(made.out, "7:8\nuser::rw-\nuser:9:r--"));
  const std::string id = made.result["id"].text();
  EXPECT_TRUE(printed(later("resume", id, {}, look), made.out));
  EXPECT_TRUE(printed(later("fork", id, {}, look), made.out));
  EXPECT_TRUE(printed(later("resume", id, {"--user", "user"}, look), made.out));
}

class FrozenIndex : public FrozenBase {
 protected:
  // Each file has a size of its own, and is older than the index.
  void commit_files(const std::string& options = "") const {
    host(format(
        R"({0} init -q {1}; mkdir d; for n in 1 2 3; do seq $n >d/file$n; done; ln -s d/file1 link
      touch -h -d 2001-01-01 d/* link; git add .; {0} commit -qm first; sleep 0.05)",
        kGit, options));
  }
  // Prints the status, and then the count of tracked files that git opened for it.
  const std::string status_ =
      "strace -f -o /tmp/calls -e trace=open,openat git status -s; grep -o 'd/file.' /tmp/calls | "
      "sort -u | wc -l";
};

TEST_F(FrozenIndex, GitStatusOpensNoUnchangedFile) {
  commit_files();
  EXPECT_TRUE(printed(run("cp -a . /tmp/copy; cd /tmp/copy; " + status_), "3\n"));
  const Outcome first = run({"--check", format("test $({}) = 0", status_)}, status_);
  EXPECT_TRUE(printed(first, "0\n"));
  EXPECT_TRUE(printed(stockade({"diff", "last"}), ""));
  host("echo 2 >d/file1");
  EXPECT_TRUE(printed(run(status_), " M d/file1\n1\n"));
  host("touch -d 2002-01-01 d/file1; git add .; sleep 0.05");
  EXPECT_TRUE(printed(run({"--user", "root"}, status_), "M  d/file1\n0\n"));
  EXPECT_TRUE(printed(later("fork", first.result["id"].text(), {}, status_), "0\n"));
  const std::string live = detach({});
  EXPECT_TRUE(printed(stockade({"exec", live, "--", "sh", "-c", status_}), "M  d/file1\n0\n"));
  stockade({"cancel", "--grace", "0", live});
}

TEST_F(FrozenIndex, TheFirstStartHasAValidIndexInEachFormat) {
  for (const char* options : {"", "--object-format=sha256"}) {
    for (const char* change :
         {"true", "git update-index --skip-worktree link", "git update-index --index-version 4"}) {
      host("rm -rf .git d link");
      commit_files(options);
      host(change);
      EXPECT_TRUE(printed(run(status_ + "; git fsck"), "0\n")) << options << change;
    }
  }
}

TEST_F(FrozenIndex, SoHaveALinkedWorktreeAndAnInnerRepository) {
  commit_files();
  host(R"(git worktree add -q ../outside/linked; cd ../outside/linked; git clone -q "$OLDPWD" inner
    touch -h -d 2001-01-01 d/* link inner/d/* inner/link; git status; git -C inner status; sleep 0.05)");
  directory_ = outside_ + "/linked";
  EXPECT_TRUE(printed(run(format("{0}; cd inner; {0}", status_)), "?? inner/\n0\n0\n"));
}

TEST_F(FrozenIndex, GitStillSeesAFileReplacedByOneOfTheSameSizeAndTime) {
  host(
      format("{0} init -q; for f in a b c d e f; do echo $f >$f; done; touch -d 2001-01-01 *; "
             "git add .; {0} commit -qm first; mv e f; sleep 0.05",
             kGit));
  const char* script = "cp -p c d; mv a b; git status -s";
  const char* expected = " D a\n M b\n M d\n D e\n M f\n";
  EXPECT_TRUE(printed(run(script), expected));
  host("sleep 1");
  EXPECT_TRUE(printed(run(std::string("git diff-files --name-only; ") + script),
                      format("e\nf\n{}", expected)));
}

TEST_F(FrozenIndex, ApplyLeavesTheHostsIndexUsable) {
  commit_files();
  host("echo staged >staged; git add staged");
  ended({"--apply"}, format("echo new >d/file2; {} commit -qam second", kGit));
  EXPECT_EQ(host("git status -s; git fsck; git show --format= --name-only"), "d/file2\nstaged\n");
}

TEST_F(FrozenIndex, ADamagedIndexIsLeftAsItIs) {
  commit_files();
  for (const int size : {200, 90, 13, 0}) {
    const std::string sum = host(format("truncate -s {} .git/index; cksum .git/index", size));
    EXPECT_TRUE(printed(run("cksum .git/index"), sum));
  }
}

TEST_F(FrozenIndex, NoCopyIsKeptOfASparseOrEmptyIndexOrBeyondTheBudget) {
  commit_files();
  host(R"(mkdir empty sparse large; touch empty/HEAD sparse/HEAD large/HEAD
    { printf 'DIRC\0\0\0\2'; head -c 24 /dev/zero; } >empty/index
    cp .git/index sparse; truncate -s 8M sparse/index
    { cat .git/index; head -c 128M /dev/zero; } >large/index)");
  EXPECT_TRUE(printed(run("rm -r empty sparse large; " + status_), "0\n"));
  EXPECT_EQ(host("find ../state/layers/*/indexes -type f | grep -o '[^/]*/index$'"),
            ".git/index\n");
}

TEST_F(FrozenIndex, CorrectedIndexesCountInALayersSize) {
  commit_files();
  host("head -c 1M /dev/zero >>.git/index");
  ended({});
  const std::string id(trim(host("cd ../state/layers; dirname */indexes")));
  EXPECT_GT(store::LayerStore(state_).size(id), 2U << 20);
}

using RootFrozenIndex = FrozenIndex;

TEST_F(RootFrozenIndex, RootReadsNoIndexOrSettingsForAnotherUser) {
  commit_files();
  host(format("chown -R {} . ../home; git -c safe.directory='*' status; chown -R {} .git",
              kTestUser, kTestUser));
  // Prints each of git's files that was read, and whether its reader had given up root for good.
  const auto readers = [&](const char* directory) {
    return host(format(R"sh(log=$PWD/../outside/calls; cd {1}
      SUDO_UID={0} SUDO_GID={0} strace -fy -o $log -e trace=read,setresuid $S --quiet -- true
      awk '/setresuid\({0}, {0}, {0}/ {{ dropped[$1] = 1 }}
        match($0, /\.git\/(index|config)>/) {{ print substr($0, RSTART, RLENGTH - 1), ($1 in dropped) }}
        ' $log | sort -u)sh",
                       kTestUser, directory));
  };
  EXPECT_EQ(readers("."), ".git/config 1\n.git/index 1\n");
  EXPECT_EQ(readers("."), ".git/config 1\n");
  EXPECT_EQ(readers("d"), ".git/config 1\n.git/index 1\n");
  write(outside_ + "/status.sh", status_);
  EXPECT_EQ(
      host(format("SUDO_UID={0} SUDO_GID={0} $S --quiet -- sh <../outside/status.sh", kTestUser)),
      "0\n");
}

TEST_F(FrozenIndex, GitsSettingsCannotNameAHiddenFile) {
  commit_files();
  host("echo CANARY >../outside/key; ln -s key ../outside/link; echo OWN-TEXT >../state/key");
  host("git config core.excludesFile $STOCKADE_HOME/key");
  ended({});
  EXPECT_EQ(stored("OWN-TEXT"), "../state/key\n");
  host("git config core.excludesFile ../outside/link");
  ended({"--hide", "../outside/key"});
  EXPECT_EQ(stored("CANARY"), "");
  ended({});
  EXPECT_TRUE(contains(stored("CANARY"), "git.json"));
}

TEST_F(FrozenIndex, AnIndexAboveTheWorkspaceCountsAsItWasAtTheStart) {
  commit_files();
  host("echo 'file*' >.gitignore; echo old >d/file4");
  directory_ = workspace_ + "/d";
  const Outcome task =
      meanwhile({}, "git add -f file4; git rm -q --cached file1", "echo new | tee file1 file4");
  const std::string id = task.result["id"].text();
  EXPECT_EQ(later("fork", id, {}, "true").code, 0);
  for (const std::string& name : {id, std::string("last")}) {
    const std::string patch = stockade({"diff", "--patch", name}).out;
    EXPECT_TRUE(contains(patch, "file1"));
    EXPECT_FALSE(contains(patch, "file4"));
  }
}

TEST_F(FrozenBase, ANewPatternThatMatchesOnlyTheTasksOwnFilesIsRefused) {
  host("mkdir conf; echo CANARY >conf/key; echo other >other");
  const std::string id = ended({"--hide", "*.old"}, "mv conf cfg; ln -s cfg link; echo own >a.old");
  for (const char* verb : {"fork", "resume"}) {
    for (const char* pattern : {"cfg", "cfg/key", "cfg/**", "**/cfg/k*", "link/key"}) {
      EXPECT_TRUE(refused(later(verb, id, {"--hide", pattern}, "cat cfg/key"), {"its own version"}))
          << verb << " " << pattern;
    }
    EXPECT_TRUE(printed(later(verb, id, {"--hide", "other"}, "cat cfg/key a.old; test ! -e other"),
                        "CANARY\nown\n"));
  }
}

using FrozenImages = Imaged;

TEST_F(FrozenImages, GitsIndexIsTrueInAnImage) {
  images("stockade image import base.tar base");
  host("git init -q; echo f >f; git add f; sleep 0.05");
  const Outcome outcome = run({"--image", "base", "--user", "app"},
                              "cat .git/index; stat -c 'ino: %i uid: %u gid: %g ctime: %Z' f >&2");
  write(outside_ + "/index", outcome.out);
  const std::string recorded =
      host(R"(GIT_INDEX_FILE=../outside/index git ls-files --debug | xargs |
    sed -E 's/.*(ctime: [0-9]+).*(ino: .*) size.*/\2 \1/')");
  EXPECT_TRUE(contains(outcome.err, recorded));
}

TEST_F(FrozenImages, AForkKeepsAnAclAndASetuidBit) {
  images("stockade image import base.tar base");
  const Words flags = {"--image", "base", "--user", "root", "--read", "/usr:/host"};
  const std::string tools =
      "acl() { p=$1; shift; /host/lib/*/ld-linux*.so.? --library-path "
      "$(echo /host/lib/*-linux-gnu) /host/bin/$p \"$@\"; }; ";
  const std::string look = "stat -c %a /app/main; acl getfacl -cnp /app/main";
  const Outcome made =
      run(flags, tools + "acl setfacl -m u:0:r /app/main; busybox chmod 4755 /app/main; " + look);
  ASSERT_TRUE(contains(made.out, "4755\nuser::rwx\nuser:0:r--")) << made;
  EXPECT_TRUE(printed(stockade({"fork", "last", "--", "sh", "-c", tools + look}), made.out));
}

using RootFrozenService = Confined;

TEST_F(RootFrozenService, ACallersBaseIsFrozenAndHoldsOnlyWhatTheyMayRead) {
  host(
      format("echo old >f; echo CANARY >.env; chown {} f .env; echo CANARY >roots; chmod 600 roots",
             kTestUser));
  const std::string id =
      ended("! cat roots; ! cat .env; cat f", ", 'policy': {'providers': ['local']}");
  host("echo new >f");
  const std::string fork =
      create(format("{{'fork': '{}', 'command': ['sh', '-c', 'cat f .env']}}", id), ann_);
  await(fork, "ended", ann_);
  EXPECT_EQ(on(id, "GET output").text, "old\n");
  EXPECT_EQ(on(fork, "GET output").text, "old\n");
  EXPECT_EQ(try_host("grep -rl CANARY ../state/layers").out, "");
  EXPECT_EQ(on(ended("cat f .env"), "GET output").text, "new\nCANARY\n");
}

TEST_F(RootFrozenService, GitsSettingsCannotNameAFileBeyondTheAllowedPaths) {
  host("git init -q; echo BEYOND >../key; echo WITHIN >rules; chmod 644 ../key rules");
  for (const char* file : {"../key", "rules"}) {
    host(format("git config -f .git/config core.excludesFile {}; chown -R {} .", file, kTestUser));
    ended("true");
  }
  EXPECT_EQ(host("grep -oh 'BEYOND\\|WITHIN' ../state/tasks/*/git.json"), "WITHIN\n");
}

}  // namespace
}  // namespace stockade::test
