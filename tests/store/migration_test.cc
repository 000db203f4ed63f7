// Tasks of format 1 still work. tools/make_task_fixtures.sh made them with the last programs that
// wrote that format.

#include <set>

#include "base/clock.h"
#include "base/digest.h"
#include "base/json.h"
#include "base/os/tree.h"
#include "base/path.h"
#include "base/text.h"
#include "tests/support/served.h"
#include "tests/support/tracer.h"

namespace stockade::test {
namespace {

// What each task did to its workspace.
constexpr const char* kOldEdits =
    "echo task >>edited; rm deleted; echo task >added; touch touched; mv renamed moved;"
    "rm -r replaced removed; mkdir replaced; echo task >replaced/new";
constexpr const char* kShowTree =
    "find . ! -name '.env*' -printf '%p %y %m\\n' -type f -exec cksum {} + | sort";

using Paths = std::set<std::string>;

void replace_in(std::string& text, const std::string& from, const std::string& to) {
  for (size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size())
    text.replace(at, from.size(), to);
}

template <typename Base>
class WithOldTask : public Base {
 protected:
  // Unpacks the task "old" with new inodes and times, as restoring a backup does. The twin is its
  // workspace after the same steps with no sandbox.
  void restore(const std::string& kind) {
    extract(kind);
    for (const std::string& task : task_directories()) relocate(task);
    this->host(
        format("mkdir ../twin; if test -e untouched; then cd ../twin; echo secret >.env;"
               "mkdir renamed replaced removed; for name in edited deleted touched untouched "
               "rewritten renamed/1 renamed/2 replaced/1 removed/1; do echo $name >$name; done; {};"
               "fi",
               kOldEdits));
  }

  // Also makes the task's records say that the host has not touched its files.
  void upgrade(const std::string& kind) {
    restore(kind);
    record_present_status();
  }

  void extract(const std::string& kind) {
    this->host(
        format("tar -C .. --numeric-owner --xattrs --xattrs-include='*' --strip-components=2 -xpf "
               "{}/tests/fixtures/format-1-tasks.tar.gz {}/{}",
               world().sources, world().is_root ? "root" : "user", kind));
  }

  void record_present_status() {
    const int64_t began = now_nanoseconds();
    for (const std::string& task : task_directories()) {
      Value definition = parse_byte_json(read_file(AT_FDCWD, task + "/task.json"));
      definition.set("began", began);
      this->write(task + "/task.json", to_byte_json(definition));
      const std::string baseline = read_if_present(AT_FDCWD, task + "/files/baseline").value_or("");
      std::string text;
      for (const std::string_view line : split(baseline, '\n')) {
        Value entry = parse_byte_json(line);
        const std::optional<struct stat> status = status_at(AT_FDCWD, entry["path"].text());
        if (status && entry["replaceable"].items().empty()) {
          entry.set("inode", status->st_ino);
          entry.set("ctime", nanoseconds_of(status->st_ctim));
        }
        text += to_byte_json(entry) + "\n";
      }
      if (!text.empty()) this->write(task + "/files/baseline", text);
    }
    this->host("sleep 0.02");  // A file's times come from a clock that lags.
  }

  std::string in_twin(const std::string& script) const {
    return this->host("cd ../twin; " + script);
  }
  Outcome go_on(const char* command, const std::string& script) const {
    return this->stockade({command, "--quiet", "old", "--", "sh", "-ec", script});
  }
  void expect_apply_to_match_twin() const {
    const Outcome applied = this->stockade({"apply", "old"});
    EXPECT_EQ(applied.code, 0) << applied;
    EXPECT_EQ(this->host(kShowTree), in_twin(kShowTree));
  }
  Paths paths_in(const char* member, const Words& command) const {
    Paths paths;
    const Value printed = this->report(command);
    for (const Value& entry : printed[member].items()) paths.insert(entry["path"].text());
    return paths;
  }
  Paths conflicts() const { return paths_in("conflicts", {"apply", "--dry-run", "old"}); }
  Paths changed_paths() const { return paths_in("changes", {"diff", "old"}); }
  std::string formats() const {
    return this->host("grep -ho '^{\"format\":.' ../state/tasks/*/task.json | cut -d: -f2 | sort");
  }

 private:
  Words task_directories() const {
    Words tasks = list_directory(open_at(AT_FDCWD, this->state_ + "/tasks", O_PATH).get());
    for (std::string& task : tasks) task = format("{}/tasks/{}", this->state_, task);
    return tasks;
  }

  // The tasks ran beneath /srv, and an upper layer is named after its paths.
  void relocate(const std::string& task) {
    const std::string& base = this->base_;
    std::string definition = read_file(AT_FDCWD, task + "/task.json");
    std::map<std::string, std::string> places = {{"/srv/outside", "/srv/outside"}};
    const Value roots = parse_byte_json(definition)["roots"];
    for (const Value& root : roots.items()) places[root["source"].text()] = root["target"].text();
    std::string renames;
    for (const auto& [source, target] : places) {
      std::string key = format("{}{}{}", source, '\0', target);
      const std::string before = sha256_hex(key).substr(0, 16);
      replace_in(key, "/srv", base);
      const std::string after = sha256_hex(key).substr(0, 16);
      replace_in(definition, before, after);
      renames += format("s/{}/{}/g;", before, after);
    }
    replace_in(definition, "/srv", base);
    this->write(task + "/task.json", definition);
    this->host(format(R"sh(
      cd {0}/files
      for name in *; do new=$(echo $name | sed '{1}'); test $name = $new || mv $name $new; done
      for file in baseline census; do test ! -e $file || sed -i '{1} s|/srv|{2}|g' $file; done
    )sh",
                      task, renames, base));
  }
};

using Migration = WithOldTask<Scratch>;
using RootMigration = Migration;
using RootServedMigration = WithOldTask<Served>;

TEST_F(Migration, ReadingTheRecordOrCleaningUpMigratesNothing) {
  upgrade("plain");
  write(state_ + "/config.toml", "retention.age = '1ms'\n");
  for (const Words& command : std::vector<Words>{{"ps", "-a"},
                                                 {"show", "old"},
                                                 {"logs", "old"},
                                                 {"verify", "old"},
                                                 {"export", "old", "-o", "../old.stockade"},
                                                 {"gc"}})
    EXPECT_EQ(stockade(command).code, 0) << command[0];
  EXPECT_EQ(formats(), "1\n1\n");
  EXPECT_EQ(host("grep -rlx untouched ../state || true"), "");
  EXPECT_TRUE(refused(stockade({"cp", "old:/tmp/file", "../got"}), {"retention has emptied"}));
  EXPECT_EQ(formats(), "1\n2\n");
  expect_apply_to_match_twin();
  EXPECT_EQ(stockade({"gc"}).code, 0);
  EXPECT_EQ(formats(), "1\n");  // The checkpoint's work is still not applied.
}

TEST_F(Migration, NoPatchUndoesWhatTheHostDidBeforeTheMigration) {
  upgrade("plain");
  host("echo host >>edited");
  const Outcome outcome = stockade({"diff", "--patch", "old"});
  EXPECT_EQ(outcome.code, 1);
  EXPECT_EQ(outcome.out, "");
  EXPECT_TRUE(contains(outcome.err, "conflict: edited")) << outcome;
}

TEST_F(Migration, AnOldTaskIsReadForkedResumedAndApplied) {
  upgrade("plain");
  write(".env.local", "secret\n");
  const std::string sealed = "cksum ../state/tasks/*/*.jsonl";
  const std::string before = host(sealed);
  EXPECT_TRUE(contains(stockade({"diff", "--patch", "old"}).out, " edited\n+task\n"));
  EXPECT_EQ(host(sealed), before);
  EXPECT_EQ(host("grep -rlx secret ../state || true"), "");
  EXPECT_NE(host("grep -rlx untouched ../state"), "");
  host(
      "stockade=${S%% *}; $stockade verify old; $stockade export old -o ../old.stockade;"
      "$stockade verify ../old.stockade; $stockade cp old:moved/1 ../got");
  EXPECT_EQ(host("cat ../got"), "renamed/1\n");

  const std::string look =
      format("{}; cat ~/file /tmp/file /var/tmp/file ../outside/file", kShowTree);
  const std::string seen = in_twin(kShowTree) + "task\ntask\ntask\nhost\ntask\n";
  EXPECT_TRUE(printed(go_on("fork", look), seen));
  const std::string checkpoint(trim(host("cat ../checkpoint")));
  EXPECT_TRUE(printed(stockade({"fork", checkpoint, "--", "sh", "-c", look}), seen));
  const std::string more = "echo more | tee -a edited untouched moved/2";
  EXPECT_TRUE(printed(go_on("resume", look + ";" + more), seen + "more\n"));
  in_twin(more);
  expect_apply_to_match_twin();
  EXPECT_EQ(host("cat .env ../outside/file"), "secret\nhost\n");
}

TEST_F(Migration, WhatBothSidesChangedStaysAConflict) {
  upgrade("plain");
  host("echo host | tee -a edited deleted added; rm renamed/2; echo task >replaced/new");
  const std::string before = listing(workspace_);
  Paths expected = {"added", "deleted", "edited"};
  // Only root's overlay renames a directory, and leaves its files on the host.
  if (world().is_root) expected.insert("moved/2");
  EXPECT_EQ(conflicts(), expected);
  EXPECT_TRUE(printed(go_on("resume", "echo more >>edited; cat added"), "task\n"));
  EXPECT_EQ(conflicts(), (Paths{"added", "deleted", "edited"}));
  EXPECT_NE(stockade({"apply", "old"}).code, 0);
  EXPECT_EQ(listing(workspace_), before);
  host("printf 'edited\\ntask\\nmore\\n' >edited; rm deleted; echo task >added");
  EXPECT_EQ(conflicts(), Paths());
}

TEST_F(Migration, AConflictEndsOnceTheHostHasTheTasksVersion) {
  upgrade("plain");
  host("echo host >>edited");
  EXPECT_EQ(conflicts(), Paths{"edited"});
  host("cp ../twin/edited edited");
  expect_apply_to_match_twin();
  EXPECT_EQ(go_on("resume", "echo more >>edited").code, 0);
  in_twin("echo more >>edited");
  expect_apply_to_match_twin();
}

TEST_F(Migration, ALaterRunDoesNotUndoWhatOnlyTheHostChanged) {
  for (const char* kind : {"plain", "copied"}) {
    host("rm -rf ../state ../twin; find . -mindepth 1 -delete");
    upgrade(kind);
    const std::string by_host =
        "mkdir replaced/folder; echo host | tee -a touched untouched replaced/host "
        "replaced/folder/1"
        " top; rm rewritten";
    host(by_host + "; echo host | tee removed/host renamed/host");
    in_twin(by_host);
    EXPECT_TRUE(printed(go_on("resume", "echo more >more; ls moved replaced"),
                        "moved:\n1\n2\n\nreplaced:\nnew\n"));
    in_twin("echo more >more");
    EXPECT_EQ(conflicts(), Paths{"moved/host"}) << kind;
    host("rm renamed/host");
    in_twin("mkdir removed; echo host >removed/host");
    expect_apply_to_match_twin();
    EXPECT_EQ(go_on("resume", "echo more >>touched").code, 0);
    EXPECT_EQ(conflicts(), Paths{"touched"}) << kind;
  }
}

TEST_F(Migration, AfterARestoreOnlyWhatHasNoDigestIsAConflict) {
  restore("plain");
  Paths expected = {"deleted", "edited", "removed/1", "replaced/1"};
  if (!world().is_root) expected.insert({"renamed/1", "renamed/2"});
  EXPECT_EQ(conflicts(), expected);
  EXPECT_EQ(stockade({"apply", "old", "added"}).code, 0);
  EXPECT_EQ(host("cat added"), "task\n");
}

TEST_F(Migration, ARealCopyIsJudgedByItsDigests) {
  restore("copied");
  EXPECT_TRUE(printed(go_on("fork", format("{}; cat ../outside/file; ls -A ../outside", kShowTree)),
                      in_twin(format("rm .env; {}", kShowTree)) + "host\ntask\nfile\n"));
  EXPECT_EQ(host("find ../state/tasks -name 'copy-*' -o -name format-1"), "");
  expect_apply_to_match_twin();
}

TEST_F(Migration, AppliedWorkIsNeitherAConflictNorAppliedAgain) {
  upgrade("applied");
  host("echo host >>added");
  in_twin("echo host >>added; echo more >>edited");
  EXPECT_EQ(conflicts(), Paths{"added"});
  EXPECT_EQ(go_on("resume", "echo more >>edited").code, 0);
  EXPECT_FALSE(changed_paths().contains("added"));
  expect_apply_to_match_twin();
}

TEST_F(Migration, APartlyAppliedTaskIsAppliedToTheEnd) {
  upgrade("applied");
  expect_apply_to_match_twin();
  expect_apply_to_match_twin();
}

TEST_F(Migration, AnUnfinishedApplyIsFinished) {
  upgrade("unfinished");
  EXPECT_TRUE(contains(stockade({"ps"}).err, "was cut short"));
  expect_apply_to_match_twin();
  EXPECT_EQ(stockade({"ps"}).err, "");
}

TEST_F(Migration, ALostTaskIsSealedFirstAndMigratedLater) {
  upgrade("lost");
  host("echo host | tee -a edited replaced/host; rm rewritten");
  EXPECT_EQ(report({"show", "old"})["status"].text(), "lost");
  EXPECT_EQ(formats(), "1\n");
  EXPECT_TRUE(changed_paths().contains("moved/1"));
  EXPECT_EQ(conflicts(), (Paths{"edited", "replaced/host", "rewritten"}));
  EXPECT_EQ(host("find ../state/tasks -name census"), "");
  EXPECT_TRUE(printed(go_on("resume", "cat rewritten"), "task\n"));
  host("printf 'edited\\ntask\\n' >edited; rm replaced/host; echo task >rewritten");
  in_twin("echo task >rewritten");
  expect_apply_to_match_twin();
}

TEST_F(Migration, ATaskThatTheOldReleaseStillRunsIsLeftAlone) {
  upgrade("lost");
  Fd claim = open_at(AT_FDCWD, std::string(trim(host("ls $STOCKADE_HOME/live/*"))), O_RDONLY);
  lock(claim.get(), LOCK_EX);
  for (const char* command : {"diff", "checkpoint", "fork"})
    EXPECT_TRUE(refused(stockade({command, "old"}), {"an earlier Stockade is running"})) << command;
  EXPECT_EQ(stockade({"logs", "old"}).code, 0);
  EXPECT_EQ(formats(), "1\n");
  claim.close();
  EXPECT_TRUE(changed_paths().contains("added"));
}

TEST_F(Migration, AWorkspaceThatHasGoneIsTakenAsTheBaseOnceItIsBack) {
  upgrade("plain");
  directory_ = base_;
  host("mv workspace away");
  EXPECT_TRUE(changed_paths().contains("deleted"));
  EXPECT_EQ(host("${S%% *} cp old:edited got; ${S%% *} cp old:/tmp/file tmp; cat got tmp"),
            "edited\ntask\ntask\n");
  EXPECT_NE(stockade({"apply", "old"}).code, 0);
  host("mv away workspace");
  directory_ = workspace_;
  EXPECT_TRUE(printed(go_on("resume", kShowTree), in_twin(kShowTree)));
  expect_apply_to_match_twin();
}

TEST_F(Migration, AWorktreeKeepsItsCommit) {
  restore("worktree");
  host("sed -i \"s|/srv|$(dirname $PWD)|\" .git ../outside/.git/worktrees/*/gitdir");
  record_present_status();
  host("git status");  // It rewrites the index.
  EXPECT_TRUE(printed(go_on("resume", "git log --format=%s"), "two\none\n"));
  EXPECT_EQ(stockade({"apply", "old"}).code, 0);
  EXPECT_EQ(host("git log --format=%s; git status --porcelain; cat file"),
            "two\none\nhost\ntask\n");
}

TEST_F(Migration, AWorktreesIndexIsAConflictOnceTheHostHasCommitted) {
  restore("worktree");
  host("sed -i \"s|/srv|$(dirname $PWD)|\" .git ../outside/.git/worktrees/*/gitdir");
  record_present_status();
  host(format("echo host >other; git add other; {} commit -qm other", kGit));
  EXPECT_TRUE(conflicts().contains(".git"));
}

TEST_F(Migration, ARepositoryAboveTheWorkspaceStillSaysWhatIsTracked) {
  upgrade("plain");
  host("cd ..; printf 'edited\\nadded\\n' >.gitignore; git init -q; git add -f workspace/edited");
  EXPECT_TRUE(changed_paths().contains("edited"));
  EXPECT_TRUE(paths_in("held_back", {"diff", "old"}).contains("added"));
}

TEST_F(Migration, AnImageAndItsFolderKeepTheirChanges) {
  restore("image");
  host("for copy in $(find ../state -name busybox -type f); do cat /bin/busybox >$copy; done");
  EXPECT_EQ(changed_paths(), Paths{"edited"});
  for (const char* command : {"fork", "resume"})
    EXPECT_TRUE(printed(go_on(command, "cat edited /tmp/file"), "image\ntask\ntask\n")) << command;
  EXPECT_EQ(
      host("${S%% *} image commit -q old new >/dev/null; $S -q --image new -- cat /app/edited"),
      "image\ntask\n");
}

TEST_F(RootMigration, TheHostIsReadWithTheRightsOfWhoeverRanSudo) {
  upgrade("sudo");
  host("echo private >roots; chmod 600 roots");
  environment_ = environment_ + Words{format("SUDO_UID={}", kTestUser),
                                      format("SUDO_GID={}", kTestUser), "SUDO_HOME=" + home_};
  EXPECT_TRUE(printed(go_on("resume", "cat untouched moved/1"), "untouched\nrenamed/1\n"));
  EXPECT_EQ(host("grep -rlx private ../state || true; rm roots"), "");
  expect_apply_to_match_twin();
  EXPECT_EQ(host("stat -c %u added"), format("{}\n", kTestUser));
}

// The names inside the image cannot be changed, so this task stays beneath /srv.
TEST_F(RootMigration, WorkInsideADiskImageIsTakenOutByAResume) {
  extract("disk");
  record_present_status();
  host(format("cp -a . ../twin; echo host >>edited; cd ../twin; {}", kOldEdits));
  const auto beneath_srv = [&](const std::string& arguments) {
    return try_host(format("unshare --mount sh -ec {}",
                           shell_quoted(format("mount --bind .. /srv; cd /srv/workspace; "
                                               "STOCKADE_HOME=/srv/state {} {}",
                                               world().stockade(), arguments))));
  };
  EXPECT_EQ(beneath_srv("diff old").code, 0);
  host("ls ../state/tasks/*/disk.img");
  EXPECT_TRUE(printed(beneath_srv("resume -q old -- sh -c " + shell_quoted(kShowTree)),
                      in_twin(kShowTree)));
  EXPECT_TRUE(contains(beneath_srv("apply old").all(), "edited"));
  EXPECT_EQ(host("cat edited"), "edited\nhost\n");
  host("cp ../twin/edited .");
  EXPECT_EQ(beneath_srv("apply old").code, 0);
  EXPECT_EQ(host(kShowTree), in_twin(kShowTree));
}

TEST_F(RootServedMigration, AConfinedWorkerHasItsTaskMigrated) {
  upgrade("sudo");  // Its caller is not root, so its worker is not.
  const std::string task = "/v1/tasks/" + report({"show", "old"})["id"].text();
  EXPECT_TRUE(answered(call(format("GET {}/diff", task)), 200, "moved/1"));
  EXPECT_EQ(formats(), "2\n");
  EXPECT_TRUE(answered(call(format("POST {}/apply", task), "{}"), 200));
  EXPECT_EQ(host(kShowTree), in_twin(kShowTree));
}

// A real copy with a conflict and a change of the host's own takes every step of a migration.
class MigrationFaults : public Migration {
 protected:
  void SetUp() override {
    upgrade("copied");
    // With most of the base stored already, there are fewer calls of the same kinds.
    host("$S --name first -- true; ${S%% *} rm first");
    EXPECT_TRUE(eventually([] { return stray_processes().empty(); }));
    host("echo host | tee -a edited untouched; cp -a ../state ../before");
  }

  static constexpr const char* kReset = "rm -r ../state; cp -a ../before ../state";
  static constexpr const char* kExamine = R"sh(
    ${S%% *} apply --dry-run --json old || true; ${S%% *} verify old
    cd $STOCKADE_HOME; grep -o '"is_real_copy":[a-z]*' tasks/*/task.json; ls tasks/*
    cat tasks/*/files/baseline tasks/*/files/upper-*/edited; sort -u layers/*/tree/untouched
  )sh";
};

TEST_F(MigrationFaults, AKillAtAnyCallThatWritesLosesNothing) {
  const Launch diff = launch({world().stockade(), "diff", "old"});
  std::vector<Step> steps = trace(diff).steps;
  const std::string expected = host(kExamine);
  ASSERT_TRUE(contains(expected, "changed on the host"));
  std::erase_if(steps, [](const Step& step) {
    return step.process == "0" ||
           !is_among(step.call,
                     "write pwrite64 copy_file_range sendfile ftruncate mkdir mkdirat mknodat "
                     "linkat symlinkat renameat renameat2 unlinkat fsetxattr fchmod fchown "
                     "utimensat");
  });
  std::map<std::string, int> formats_left;
  for (Step step : steps) {
    step.kills = true;
    host(kReset);
    if (trace(diff, step).has_injected) ++formats_left[formats()];
    ASSERT_EQ(host(kExamine), expected) << step.call << " " << step.index;
  }
  EXPECT_GT(formats_left["1\n"], 25);
  EXPECT_GT(formats_left["2\n"], 2);
  EXPECT_TRUE(printed(go_on("resume", "cat edited untouched"), "edited\ntask\nuntouched\n"));
  EXPECT_EQ(conflicts(), Paths{"edited"});
}

TEST_F(MigrationFaults, AFullDiskIsReportedWithItsCureAndLosesNothing) {
  const std::string expected = host(kExamine);
  int refusals = 0;
  for (int pages = 0;; ++pages) {
    ASSERT_LT(pages, 100);
    const std::string script = format(
        R"sh(mount -t tmpfs -o size=1M,mode=700 none ../state; cp -a ../before/. ../state
        head -c {} /dev/zero >../state/spare; cat /dev/zero >../state/full 2>/dev/null || true
        rm ../state/spare; ${{S%% *}} diff old >/dev/null || ${{S%% *}} verify old >/dev/null
        rm ../state/full; {{ {} }} 2>/dev/null)sh",
        pages * 4096, kExamine);
    write("../script", script);
    const Outcome outcome =
        try_host(format("unshare --mount {} sh -e ../script",
                        world().is_root ? "" : "--map-current-user --keep-caps"));
    ASSERT_TRUE(printed(outcome, expected)) << pages;
    if (outcome.err.find("migrating task") == std::string::npos) break;
    EXPECT_TRUE(contains(outcome.err, "cure: free some space")) << pages;
    ++refusals;
  }
  EXPECT_GT(refusals, 3);
}

}  // namespace

}  // namespace stockade::test
