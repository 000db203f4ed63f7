// Checkpoints, forks, resumed tasks, volumes, disks and checks.

#include "base/json.h"
#include "base/text.h"
#include "tests/support/fixture.h"
#include "tests/support/servers.h"

namespace stockade::test {
namespace {

class Snapshots : public Scratch {
 protected:
  Outcome again(const char* subcommand, const std::string& id, const Words& flags,
                const std::string& script) const {
    return stockade(Words{subcommand, id} + flags + Words{"--", "sh", "-c", script});
  }
  std::string checkpoint(const std::string& id) const {
    return std::string(trim(stockade({"checkpoint", id}).out));
  }
};
using RootDisks = Snapshots;
using UserDisks = Snapshots;
using Checks = Scratch;

TEST_F(Snapshots, EveryWriteSurvivesThreeResumesAndDeletionsStay) {
  host("mkdir d; touch gone d/old");
  const std::string id = run("echo 1 >>log; rm -r gone d; mkdir d; echo home >~/h; truncate -s 1G "
                             "~/holes; ln log twin")
                             .result["id"]
                             .text();
  const std::string early = checkpoint(id);
  EXPECT_EQ(again("resume", id, {"--time", "1"}, "echo 2 >>log; sleep 999").code, 124);
  checkpoint(id);
  directory_ = outside_;
  EXPECT_EQ(again("resume", id, {"--time", "60", "--user", "root"}, "echo 3 >>log").code, 0);
  checkpoint(id);
  EXPECT_TRUE(printed(again("resume", id, {"--user", "user"}, "echo 4 >>log; cat twin ~/h; ls . d"),
                      "1\n2\n3\n4\nhome\n.:\nd\nlog\ntwin\n\nd:\n"));
  EXPECT_TRUE(
      printed(again("fork", early, {}, "echo 9 >>log; cat twin; du -k ~/holes | cut -f1; ls d"),
              "1\n9\n0\n"));
  EXPECT_EQ(stockade({"verify", id}).code, 0);
  EXPECT_EQ(stockade({"verify", early}).code, 0);
  EXPECT_EQ(report({"ps", "--checkpoints"})["tasks"].items().size(), 3U);
  EXPECT_EQ(stockade({"apply", id}).code, 0);
  EXPECT_EQ(host("cd ../workspace; cat log; ls . d"), "1\n2\n3\n4\n.:\nd\nlog\ntwin\n\nd:\n");
  EXPECT_EQ(again("resume", id, {"--apply"}, "echo 5 >>log").code, 0);
  EXPECT_EQ(host("tail -n1 ../workspace/log"), "5\n");
}

TEST_F(Snapshots, ACheckWritesThroughTheTasksHardLinks) {
  EXPECT_EQ(run({"--check", "echo 2 >>a; cmp a d/b"}, "mkdir d; echo 1 >a; ln a d/b").code, 0);
}

TEST_F(Snapshots, ASnapshotOfALiveTaskIsConsistentAndForksAreApart) {
  // At any instant, the first file has as many lines as the last, or one more.
  const std::string id = detach(
      {},
      "seq 300 | xargs touch; echo ready; for i in $(seq 3000000); do echo >>~/a; echo >>z; done");
  ASSERT_TRUE(eventually([&] { return stockade({"logs", id}).out == "ready\n"; }));
  for (int round = 0; round < 3; ++round) {
    const std::string source = round == 0 ? checkpoint(id) : id;
    EXPECT_TRUE(printed(again("fork", source, {},
                              "touch ~/a z; d=$(($(wc -l <~/a) - $(wc -l <z))); test $d = 0 -o $d "
                              "= 1 && test ! -e mark && touch mark"),
                        ""));
  }
  EXPECT_TRUE(refused(again("resume", id, {}, "echo ran"), {"is running"}));
  EXPECT_TRUE(refused(again("fork", id, {"--workspace", outside_}, "echo ran"),
                      {"must keep its workspace"}));
  EXPECT_EQ(stockade({"exec", id, "--", "test", "!", "-e", "mark"}).code, 0);
  stockade({"cancel", id});
}

TEST_F(Snapshots, AResumeThatIsRefusedLosesNothing) {
  const std::string id = run("echo kept >f").result["id"].text();
  EXPECT_TRUE(refused(again("resume", id, {"--cwd", "absent"}, "echo ran"), {"absent"}));
  EXPECT_TRUE(refused(again("resume", id, {"--read", "/proc"}, "echo ran"), {"/proc"}));
  EXPECT_TRUE(printed(again("resume", id, {"--cwd", "."}, "cat f"), "kept\n"));
  EXPECT_EQ(stockade({"verify", id}).code, 0);
}

TEST_F(Snapshots, AVolumeOutlivesTasksAndIsSharedByName) {
  const Words volume = {"--volume", "cache:~/.cache"};
  const std::string live = detach(volume);
  EXPECT_TRUE(printed(run(volume, "echo kept >~/.cache/f; chmod 600 ~/.cache/f"), ""));
  stockade({"rm", "last"});
  EXPECT_TRUE(printed(stockade({"exec", live, "--", "sh", "-c", "cat ~/.cache/f"}), "kept\n"));
  EXPECT_TRUE(printed(run({"--volume", "other:/v"}, "ls /v"), ""));
  EXPECT_TRUE(refused(stockade({"volumes", "--rm", "cache"}), {live}));
  stockade({"cancel", live});
  EXPECT_EQ(stockade({"volumes", "--rm", "cache"}).code, 0);
  EXPECT_EQ(report({"volumes"})["volumes"].items().size(), 1U);
}

TEST_F(RootDisks, TheLimitIsHardAndAHigherOneCarriesOn) {
  host("touch gone");
  const Outcome outcome = run(
      {"--disk", "16M"},
      "rm gone; head -c 6M /dev/zero >f; head -c 6M /dev/zero >~/f; head -c 6M /dev/zero >/tmp/f");
  EXPECT_EQ(outcome.code, 1);
  EXPECT_TRUE(contains(outcome.err, "No space left"));
  EXPECT_FALSE(denial_of(outcome, "disk").is_null());
  EXPECT_TRUE(printed(
      again("resume", "last", {"--disk", "64M"}, "head -c 20M /dev/zero >/tmp/f; ls"), "f\n"));
  EXPECT_TRUE(refused(again("resume", "last", {"--disk", "2M"}, "echo ran"), {"--disk"}));
  EXPECT_TRUE(printed(stockade({"diff", "last"}), "added     f\ndeleted   gone\n"));
}

TEST_F(RootDisks, ALostTasksFilesAreTakenOutOfItsDisk) {
  Child task = start({"--disk", "16M"}, "echo work >f; echo ready; sleep 999");
  task.await_output("ready");
  EXPECT_TRUE(printed(stockade({"diff", "last"}), "added     f\n"));
  kill(children_of(task.pid()).at(0), SIGKILL);
  EXPECT_EQ(finish(task).status(), "lost");
  EXPECT_EQ(stockade({"apply", "last"}).code, 0);
  EXPECT_EQ(host("cat f"), "work\n");
}

TEST_F(UserDisks, TheLimitHoldsOrIsRefused) {
  const Outcome outcome = run({"--disk", "4M"}, "head -c 6M /dev/zero >f");
  EXPECT_TRUE(outcome.code == 125 ? refused(outcome, {"Linux 6.6"})
                                  : contains(outcome.err, "No space left"));
}

TEST_F(RootDisks, ATaskThatFillsTheStateDiskIsStoppedAndHarmsNoOther) {
  write(outside_ + "/small.sh", format(R"(
    mount -t tmpfs -o size=64M,mode=700 none ../state; K={}
    $S --detach --name calm -- sh -c 'echo kept >~/f; read line' >/dev/null
    $S --name hog -- sh -c 'for i in $(seq 200); do head -c 1M /dev/zero >~/$i; done; sleep 999' 2>&1 | grep -o 'filling the disk'
    $K verify --quiet hog; $K exec calm -- sh -c 'cat ~/f'; $K cancel --quiet calm
    head -c 64M /dev/zero >../state/ballast 2>/dev/null || echo full
    $K rm --quiet calm; $K gc --quiet --age 0; ls ../state/tasks)",
                                       world().stockade()));
  EXPECT_EQ(host("mkdir ../state; unshare -m sh -e ../outside/small.sh"),
            "filling the disk\nkept\nfull\n");
}

TEST_F(Checks, TheyDecideTheVerdict) {
  const Outcome passed =
      run({"--check", "[ -f made ]", "--check", "grep -q yes made"}, "echo yes >made");
  EXPECT_TRUE(printed(passed, ""));
  EXPECT_EQ(passed.status(), "success");

  const Outcome failed =
      run({"--check", "printf 'why\\033'; exit 2", "--check", "true"}, "echo success");
  EXPECT_EQ(failed.code, 1);
  EXPECT_EQ(failed.status(), "verify_failed");
  EXPECT_TRUE(contains(failed.err, "why\\x1b"));
  EXPECT_TRUE(contains(failed.result["checks"].items().at(0)["feedback"].text(), "exited with 2"));
  EXPECT_TRUE(failed.result["checks"].items().at(1)["passed"].flag());

  const Outcome unchecked = run({"--check", "true"}, "exit 3");
  EXPECT_EQ(unchecked.status(), "exited");
  EXPECT_EQ(unchecked.result["checks"].items().size(), 0U);
  EXPECT_EQ(run({"--check", "sleep 999", "--time", "2"}, "true").status(), "verify_failed");
}

TEST_F(Checks, ACheckHasTheWorkspaceAndNothingElseOfTheTasks) {
  const Server server(Server::saying("hi"));
  const std::string connect = "/probe connect " + server.port();
  const Outcome outcome =
      run(with_probe({"--allow", server.grant(), "--volume", "v:/v", "--write", outside_, "--check",
                      format("test -e f -a ! -e ~/f -a ! -e /tmp/f -a ! -e /v && ! {} && rm f && "
                             "touch by-check {}/x",
                             connect, outside_),
                      "--check", "test -e f -a ! -e by-check && ! grep -qs sleep /proc/*/comm"}),
          "touch f ~/f /tmp/f /v/f; sleep 999 & " + connect);
  EXPECT_EQ(outcome.status(), "success") << outcome;
  EXPECT_EQ(server.connections(), 1);
  EXPECT_TRUE(printed(stockade({"diff", "last"}), "added     f\n"));
  EXPECT_EQ(run({"--mode", "in-place", "--check", "rm g"}, "touch g").status(), "success");
  EXPECT_EQ(host("ls . ../outside"), ".:\ng\n\n../outside:\n");
}

TEST_F(Checks, ALookupInACheckIsDeniedAndTheCheckGoesOn) {
  const Outcome outcome = run({"--check", "! getent hosts canary.test"}, "true");
  EXPECT_EQ(outcome.status(), "success") << outcome;
}

TEST_F(Checks, ATaskThatIsVerifyingTakesNoExecAndCanBeCancelled) {
  const std::string id = detach({"--check", "sleep 999"}, "true");
  ASSERT_TRUE(eventually([&] { return report({"show", id})["status"].text() == "verifying"; }));
  EXPECT_TRUE(refused(stockade({"exec", id, "--", "true"}), {"verifying"}));
  EXPECT_TRUE(printed(stockade({"cancel", id}), id + " cancelled\n"));
}

}  // namespace
}  // namespace stockade::test
