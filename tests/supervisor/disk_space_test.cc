// Retention, and the guard of the state directory's disk.

#include <csignal>

#include "base/json.h"
#include "base/text.h"
#include "tests/support/imaged.h"
#include "tests/support/served.h"

namespace stockade::test {
namespace {

class Retaining : public Scratch {
 protected:
  void SetUp() override {
    write(".gitignore", "*.o\ntracked.log\n");
    host(format("echo a >a; echo l >tracked.log; {0} init -q; {0} add -f .; {0} commit -qm one",
                kGit));
  }

  void limit(const std::string& setting) const { write(state_ + "/config.toml", setting + "\n"); }

  // Returns the id, once the supervisor has enforced the limits and gone.
  std::string store(const std::string& script, const Words& flags = {}) {
    const Outcome outcome = run(Words{"--quiet"} + flags, script);
    EXPECT_EQ(outcome.code, 0) << outcome;
    EXPECT_TRUE(eventually([] { return stray_processes().empty(); }));
    return outcome.result["id"].text();
  }

  bool is_stored(const std::string& id) const {
    return status_at(AT_FDCWD, format("{}/tasks/{}/task.json", records(), id)).has_value();
  }
};

TEST_F(Retaining, AHugeTmpIsFreedAndSmallEditsCanStillBeApplied) {
  limit("retention.size = '4M'");
  Words edits;
  for (const char* name : {"one", "two", "three"})
    edits.push_back(store(format("echo {0} | tee {0} ~/note /tmp/small", name)));
  const std::string huge =
      store("echo 4 >four; head -c 4M /dev/zero | tee /tmp/big >/var/tmp/big; echo h >~/note");

  EXPECT_LT(std::stoi(host("du -sk ../state/tasks")), 4096);
  EXPECT_LT(report({"show", huge})["stored_bytes"].integer(), 1 << 20);
  EXPECT_TRUE(refused(stockade({"cp", huge + ":/tmp/big", "big"}), {"retention has emptied"}));
  EXPECT_EQ(stockade({"verify", huge}).code, 0);
  EXPECT_TRUE(printed(stockade({"logs", edits[0]}), "one\n"));
  EXPECT_TRUE(printed(stockade({"fork", edits[0], "--", "sh", "-c", "cat ~/note /tmp/small"}),
                      "one\none\n"));
  const Outcome resumed = stockade({"resume", huge, "--", "sh", "-c",
                                    "cat ~/note; touch /tmp/new; ls /tmp; test ! -e /var/tmp/big"});
  EXPECT_TRUE(printed(resumed, "h\nnew\n"));
  EXPECT_TRUE(contains(resumed.err, "retention had emptied"));
  for (const std::string& id : edits + Words{huge}) EXPECT_EQ(stockade({"apply", id}).code, 0);
  EXPECT_EQ(host("cat one two three four"), "one\ntwo\nthree\n4\n");
}

TEST_F(Retaining, OnlyTasksWithoutWorkGoByAgeOrBySize) {
  for (const char* setting : {"retention.age = '1ms'", "retention.size = '1K'"}) {
    limit("retention = {age = 'none', size = 'none'}");
    const std::string applied = store("echo x >applied; touch applied.o");
    const std::string partly_applied = store("touch taken left");
    write("data", "data");
    const std::string compressed = store("gzip -S .o data");
    EXPECT_EQ(stockade({"apply", compressed, "data"}).code, 0);
    const std::string committed = store(format("{} commit -q --allow-empty -m two", kGit));
    EXPECT_EQ(stockade({"apply", applied}).code, 0);
    EXPECT_EQ(stockade({"apply", partly_applied, "taken"}).code, 0);
    const std::string disposable = store("echo d >>a", {"--disposable"});
    const std::string resumed = store("echo r >>a", {"--disposable"});
    EXPECT_EQ(stockade({"resume", resumed, "--", "true"}).code, 0);
    const std::string refreshed = store("touch -d 2001-01-01 a; git status");
    EXPECT_EQ(report({"show", refreshed})["changes"].integer(), 1);

    const Words expendable = {
        applied, disposable, refreshed, store("touch ~/f"),
        store("mkdir -p out/deep cache; touch out/deep/x.o cache/y; echo '*' >cache/.gitignore")};
    const Words precious = {
        partly_applied,
        compressed,
        committed,
        resumed,
        std::string(trim(stockade({"checkpoint", disposable}).out)),
        store("touch new x.o"),
        store("rm a"),
        store("echo more >>tracked.log"),
        store("touch .envrc"),
        store(format("git init -q clone.o; {} -C clone.o commit -q --allow-empty -m work", kGit)),
        store("touch secret; echo secret >>.gitignore"),
        store(format("{} branch index", kGit))};
    limit(setting);
    store("true");
    for (const std::string& id : expendable) EXPECT_FALSE(is_stored(id)) << setting << " " << id;
    for (const std::string& id : precious) EXPECT_TRUE(is_stored(id)) << setting << " " << id;
    host("rm applied taken");
  }
}

TEST_F(Retaining, ATaskStaysWhenThereIsDoubt) {
  const std::string unlisted = store("touch x.o");
  const std::string interrupted = store("true", {"--disposable"});
  const std::string in_its_disk = store("true");
  const std::string control = store("touch x.o");
  directory_ = outside_;
  const std::string moved = store("touch x.o");
  directory_ = workspace_;
  Child task = start({}, "echo work >lost; echo ready; sleep 999");
  task.await_output("ready");
  kill(children_of(task.pid()).at(0), SIGKILL);
  const std::string lost = finish(task).result["id"].text();
  host(
      format("rmdir ../outside; cd ../state; rm tasks/{}/changes.jsonl; touch tasks/{}/disk.img; "
             "mkdir -pm 700 applying; touch applying/{}",
             unlisted, in_its_disk, interrupted));

  EXPECT_TRUE(printed(stockade({"gc", "--age", "0"}), control + "\n"));
  for (const std::string& id : {unlisted, interrupted, in_its_disk, moved, lost})
    EXPECT_TRUE(is_stored(id)) << id;
  EXPECT_TRUE(contains(stockade({"rm", interrupted}).err, "is unfinished, and needs its files"));
  EXPECT_EQ(stockade({"gc", "--age", "0", "--force"}).code, 0);
  EXPECT_EQ(host("ls ../state/tasks"), interrupted + "\n");
  EXPECT_TRUE(printed(stockade({"rm", "--force", interrupted}), interrupted + "\n"));
}

TEST_F(Retaining, TheUserIsToldOnceOfWhatIsKeptAndAgainWhenItDoubles) {
  limit("retention.size = '1M'");
  const std::string first = store("head -c 2M /dev/zero >f");
  store("head -c 200K /dev/zero >~/f");
  const std::string told = stockade({"ps"}).err;
  for (const std::string& part : Words{first, "stockade apply", "stockade rm"})
    EXPECT_TRUE(contains(told, part));
  store("head -c 200K /dev/zero >g");
  store("head -c 200K /dev/zero >~/f");
  EXPECT_EQ(stockade({"ps"}).err, "");
  const std::string large = store("head -c 4M /dev/zero >h");
  store("head -c 200K /dev/zero >~/f");
  EXPECT_TRUE(contains(stockade({"ps"}).err, large));
  EXPECT_EQ(report({"gc"})["kept"].items().at(0)["id"].text(), large);
}

TEST_F(Retaining, ACopyOverAFileLeavesWhoMayReadIt) {
  const std::string id = store("echo new | tee shut >fresh; chmod 666 shut fresh");
  host("echo old >../outside/shut; chmod 600 ../outside/shut");
  for (const char* name : {":shut", ":fresh"})
    EXPECT_EQ(stockade({"cp", id + name, outside_}).code, 0);
  EXPECT_EQ(host("cd ../outside; cat shut; stat -c %a shut fresh"), "new\n600\n666\n");
}

using RetainingImages = Imaged;

TEST_F(RetainingImages, TmpIsFreedWithinTheRootAndTheRestStays) {
  images("stockade image import base.tar base");
  const Outcome first =
      run({"--image", "base", "--user", "root"},
          "echo w >work; echo r >/etc/note; busybox head -c 2000000 /dev/zero >/tmp/big");
  ASSERT_EQ(first.code, 0) << first;
  const std::string id = first.result["id"].text();
  EXPECT_EQ(report({"gc", "--size", "1M"})["freed"].items().at(0)["id"].text(), id);
  EXPECT_TRUE(printed(
      stockade({"resume", id, "--", "sh", "-c", "cat work /etc/note; touch /tmp/new; ls /tmp"}),
      "w\nr\nnew\n"));
}

using RootRetention = Scratch;

TEST_F(RootRetention, WorkOfTheReleasedFormatIsKeptAndItsLastIsFound) {
  host(format("mkdir ../old; tar -C ../old --numeric-owner -xf {}/tests/fixtures/format-1.tar.gz",
              world().sources));
  const std::string script = format(R"(
    mount --bind ../old /srv; export STOCKADE_HOME=/srv/state PATH={}:$PATH
    stockade run -q -- true
    cd /srv/project; stockade checkpoint last >/dev/null
    stockade gc -q --age 0; stockade apply -q last more; cat more)",
                                    world().programs);
  write(outside_ + "/script.sh", script);
  EXPECT_EQ(host("unshare -m sh -e ../outside/script.sh"), "added\n");
}

TEST_F(RootRetention, WorkThatCouldNotLeaveItsDiskIsKeptAndResumed) {
  // The state directory has no room for a copy of what is in the image.
  const std::string script = R"(
    mount -t tmpfs -o size=512M,mode=700 none ../state; K=${S%% *}
    $S -d --name t --disk 32M -- sh -c 'head -c 8M /dev/urandom >f; sync -f ~; echo ready; read x' >/dev/null
    until $K logs t | grep -q ready; do sleep 0.05; done
    mount -o remount,size=$(($(df --output=used ../state | tail -1) + 4096))k ../state
    $K cancel -q --grace 0 t; $K gc -q --age 0
    mount -o remount,size=512M ../state
    $K resume -q t -- stat -c %s f; $K diff t)";
  write(outside_ + "/script.sh", script);
  EXPECT_EQ(host("mkdir ../state; unshare -m sh -e ../outside/script.sh"),
            "8388608\nadded     f\n");
}

using RetainingService = Served;

TEST_F(RetainingService, ATaskMayBeDisposableAndLastIsNoId) {
  const std::string kept = create("{'command': ['touch', 'f']}");
  const std::string disposable = create("{'command': ['touch', 'f'], 'disposable': true}");
  for (const std::string& id : {kept, disposable}) await(id);
  EXPECT_TRUE(answered(call("DELETE /v1/tasks/last"), 404));
  EXPECT_TRUE(printed(stockade({"gc", "--age", "0"}), disposable + "\n"));
}

// The state directory is a small tmpfs, in a mount namespace of the script's own.
class FullDisk : public Scratch {
 protected:
  // `logger` starts a task that logs about 1 MB a second. `still_logs` prints "logging" once it
  // has logged 2 MB more, and ends it.
  std::string on_small_disk(const std::string& options, const std::string& script) const {
    write(outside_ + "/script.sh", R"sh(
      K=${S%% *}
      logger() {
        $S -d --name logger -- sh -c \
          'for i in $(seq 600); do head -c 100000 /dev/zero; sleep 0.1; done' >/dev/null
      }
      logged() { $K logs logger | wc -c; }
      is_running() { $K ps | grep -q "$1 *running"; }
      still_logs() {
        goal=$(($(logged) + 2000000))
        while is_running logger && [ $(logged) -lt $goal ]; do sleep 0.1; done
        if is_running logger; then echo logging; else $K show logger; fi
        $K cancel -q --grace 0 logger
      }
    )sh" + script);
    const char* as_before = world().is_root ? "" : "setpriv --ambient-caps -all --inh-caps -all";
    return host(format(
        "mkdir -p ../state ../other; unshare -m {} sh -ec 'mount -t tmpfs -o {},mode=700 none "
        "../state; mount -t tmpfs -o size=4M none ../other; exec {} sh -e ../outside/script.sh'",
        world().is_root ? "" : "-Uc --keep-caps", options, as_before));
  }
};

TEST_F(FullDisk, ATaskThatLogsGoesOnWhileAnotherIsStoppedForFillingIt) {
  const std::string said = on_small_disk("size=128M", R"sh(
    logger
    $S -- sh -c 'for i in $(seq 200); do head -c 1M /dev/zero >~/$i; sleep 0.01; done' 2>&1 || true
    still_logs)sh");
  EXPECT_TRUE(contains(said, "it was filling the disk of the state directory"));
  EXPECT_TRUE(contains(said, "the file system at " + state_ + ", which has"));
  EXPECT_TRUE(said.ends_with("logging\n")) << said;
}

TEST_F(FullDisk, ATaskThatFillsASharedVolumeOrAnUnlinkedFileIsStoppedAlone) {
  const std::string said = on_small_disk("size=128M", R"sh(
    $S -d --name sharer --volume v:/v -- sh -c 'for i in $(seq 600); do date >>/v/log; sleep 0.1; done' >/dev/null
    for place in /v /tmp .; do
      $S --volume v:/v -- sh -c "exec 3>$place/f; test $place = /v || rm $place/f
        for i in \$(seq 200); do head -c 1M /dev/zero >&3; sleep 0.01; done" 2>&1 | grep -o 'it was filling'
      $K wait -q last 2>/dev/null || rm -f ../state/volumes/v/f
    done
    is_running sharer; $K cancel -q --grace 0 sharer)sh");
  EXPECT_EQ(said, "it was filling\nit was filling\nit was filling\n");
}

TEST_F(FullDisk, TasksThatFillItTogetherAreAllStopped) {
  const std::string said = on_small_disk("size=128M", R"sh(
    for n in 1 2 3; do
      $S -d --name $n-hog -- sh -c 'read go; for i in $(seq 800); do head -c 256K /dev/zero >~/$i; sleep 0.01; done' >/dev/null
    done
    for n in 1 2 3; do echo | $K attach $n-hog 2>&1 | grep -o 'it was filling' & done
    wait)sh");
  EXPECT_EQ(said, "it was filling\nit was filling\nit was filling\n");
}

TEST_F(FullDisk, ATaskThatTakesTheInodesIsStoppedAndIsToldSo) {
  const std::string said = on_small_disk("size=128M,nr_inodes=4000", R"sh(
    logger
    $S -- sh -c 'cd; for i in $(seq 100); do seq -f $i-%g 50 | xargs touch; sleep 0.01; done' 2>&1 || true
    still_logs)sh");
  EXPECT_TRUE(contains(said, "it was filling the disk of the state directory"));
  EXPECT_TRUE(contains(said, "inodes left"));
  EXPECT_TRUE(said.ends_with("logging\n")) << said;
}

TEST_F(FullDisk, WhenTheHostFillsItOnlyATaskThatTakesTheRestIsStopped) {
  const std::string said = on_small_disk("size=128M", R"sh(
    $S -d --name large -- sh -c 'head -c 60M /dev/zero >~/f; echo ready; for i in $(seq 600); do seq 2000; sleep 0.1; done' >/dev/null
    until $K logs large | grep -q ready; do sleep 0.05; done
    logger
    head -c $(($(df --output=avail ../state | tail -1) - 28000))K /dev/zero >../state/ballast
    still_logs
    $S -- sh -c 'for i in $(seq 200); do head -c 256K /dev/zero >~/$i; sleep 0.01; done' 2>&1 |
      grep -o 'it was filling'
    is_running large; $K cancel -q --grace 0 large)sh");
  EXPECT_EQ(said, "logging\nit was filling\n");
}

TEST_F(FullDisk, LayersAndBasesCanStillBeRemoved) {
  const std::string said = on_small_disk("size=128M", R"sh(
    fill() { head -c 200M /dev/zero >>../state/ballast 2>/dev/null || true; }
    room() { echo $(($(df --output=avail ../state | tail -1) / 4000)); }
    head -c 4M /dev/zero >data
    for name in one two; do
      $S -q --name $name -- sh -c 'echo w >work; head -c 4M /dev/zero | tee ~/f >/tmp/f'
      $K rm -q $($K checkpoint $name)
    done
    fill; $K rm -q one 2>/dev/null; room
    fill; $K gc -q --size 1M; room
    fill; $K gc -q --age 0 --force 2>/dev/null; room; ls ../state/layers)sh");
  EXPECT_EQ(said, "2\n1\n2\n");
}

TEST_F(FullDisk, AFullGrantIsNotTheStateDiskButAFullStateDiskIsNamed) {
  const std::string said = on_small_disk("size=128M", R"sh(
    $S --write ../other -- sh -c 'head -c 8M /dev/zero >../other/f; echo went on' 2>&1
    echo ==
    head -c 200M /dev/zero >../state/ballast 2>/dev/null || true
    $S -- true 2>&1 || true)sh");
  const std::string with_full_grant = said.substr(0, said.find("=="));
  EXPECT_TRUE(contains(with_full_grant, "No space left"));
  EXPECT_TRUE(contains(with_full_grant, "went on"));
  EXPECT_FALSE(contains(with_full_grant, "state directory"));
  EXPECT_TRUE(contains(said, "the file system at " + state_ + ", which has 0 MiB left"));
}

}  // namespace
}  // namespace stockade::test
