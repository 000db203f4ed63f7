// Layers stay for as long as something refers to them, and no longer.

#include "base/text.h"
#include "tests/support/confined.h"
#include "tests/support/imaged.h"

namespace stockade::test {
namespace {

constexpr int64_t kMebibyte = 1 << 20;

template <typename Fixture>
class WithLayers : public Fixture {
 protected:
  // Returns the id, once the supervisor has enforced the limits and gone.
  std::string settled(const Outcome& outcome) const {
    EXPECT_EQ(outcome.code, 0) << outcome;
    EXPECT_TRUE(eventually([] { return Fixture::stray_processes().empty(); }));
    return this->report({"show", "last"})["id"].text();
  }

  std::string stored(const std::string& script, const Words& flags = {}) {
    return settled(this->run(flags, script));
  }

  Outcome fork(const std::string& id, const std::string& script) const {
    return this->stockade({"fork", id, "--", "sh", "-c", script});
  }

  std::string checkpoint(const std::string& id) const {
    return std::string(trim(this->stockade({"checkpoint", id}).out));
  }

  void limit(const std::string& setting) const {
    this->write(this->state_ + "/config.toml", setting + "\n");
  }

  int64_t used_bytes() const { return std::stoll(this->host("du -sB1 " + this->state_)); }
  std::string names_in_state(const std::string& directory) const {
    return this->host(format("ls {}/{}", this->state_, directory));
  }

  // Makes a folder with a file of that size, in which later tasks start.
  void enter_project(const std::string& name, const char* size) {
    this->host(format("mkdir -p {0}/{1}; head -c {2} /dev/urandom >{0}/{1}/data", this->outside_,
                      name, size));
    this->directory_ = format("{}/{}", this->outside_, name);
  }
};

using KeepingLayers = WithLayers<Scratch>;

TEST_F(KeepingLayers, RemovalCreditsOnlyWhatItFrees) {
  const std::string parent = stored("head -c 2M /dev/urandom >f");
  const std::string child = settled(fork(parent, "true"));
  const auto credit_for = [&](const std::string& id) {
    const int64_t before = used_bytes();
    const int64_t credit = report({"rm", id})["removed"].items().at(0)["bytes"].integer();
    EXPECT_NEAR(credit, before - used_bytes(), 100 << 10);
    return credit;
  };
  EXPECT_LT(credit_for(parent), kMebibyte);
  EXPECT_TRUE(printed(stockade({"resume", child, "--", "stat", "-c", "%s", "f"}), "2097152\n"));
  EXPECT_GT(credit_for(child), 2 * kMebibyte);
}

TEST_F(KeepingLayers, ASharedLayerCountsOnceTowardTheSize) {
  const std::string parent = stored("head -c 2M /dev/urandom >~/f");
  for (int count = 0; count < 2; ++count) settled(fork(parent, "true"));
  EXPECT_TRUE(report({"gc", "--size", "3M"})["removed"].items().empty());
  EXPECT_EQ(report({"gc", "--size", "1M"})["removed"].items().size(), 2U);
}

TEST_F(KeepingLayers, AnEmptiedTmpHasNoDirectoryOfAnAncestor) {
  const std::string parent = stored("echo w >f; mkdir /tmp/kept /tmp/deleted");
  const std::string child = settled(fork(parent, "rmdir /tmp/deleted; echo t >/tmp/f"));
  EXPECT_EQ(stockade({"gc", "--age", "0"}).code, 0);
  EXPECT_TRUE(printed(fork(child, "cat f; ls -d /tmp/f /tmp/kept /tmp/deleted || true"), "w\n"));
  EXPECT_TRUE(printed(fork(parent, "ls -d /tmp/deleted"), "/tmp/deleted\n"));
}

TEST_F(KeepingLayers, ABaseOutlivesItsTasksButNotItsFolderOrTheAgeLimit) {
  enter_project("stays", "1M");
  stockade({"rm", stored("true")});
  const std::string layers = names_in_state("layers");
  EXPECT_NE(layers, "");

  enter_project("goes-first", "1M");
  const std::string last = stored("true");
  directory_ = workspace_;
  host("rm -r ../outside/goes-first");
  EXPECT_GT(report({"rm", last})["removed"].items().at(0)["bytes"].integer(), kMebibyte);
  EXPECT_EQ(names_in_state("layers"), layers);

  enter_project("goes-later", "1M");
  stockade({"rm", stored("true")});
  enter_project("has-work", "1K");
  const std::string work = stored("echo new >f");
  directory_ = workspace_;
  host("rm -r ../outside/goes-later ../outside/has-work");
  const Value freed = report({"gc"});
  EXPECT_EQ(freed["bases"].items().size(), 2U);
  EXPECT_NEAR(freed["bytes"].integer(), kMebibyte, 100 << 10);
  EXPECT_EQ(stockade({"cp", work + ":data", "data"}).code, 0);
  stockade({"rm", work});
  EXPECT_EQ(names_in_state("layers"), layers);

  EXPECT_EQ(report({"gc", "--age", "0"})["bases"].items().at(0)["path"].text(),
            outside_ + "/stays");
  EXPECT_EQ(names_in_state("layers") + names_in_state("bases"), "");
}

TEST_F(KeepingLayers, UnusedBasesGoForSizeLeastRecentlyUsedFirst) {
  for (const char* name : {"first", "second"}) {
    enter_project(name, "1M");
    stored("true");
  }
  directory_ = outside_ + "/first";
  stored("true");
  host("${S%% *} rm $(ls " + state_ + "/tasks)");
  const Value bases = report({"gc", "--size", "1500K"})["bases"];
  ASSERT_EQ(bases.items().size(), 1U);
  EXPECT_EQ(bases.items()[0]["path"].text(), outside_ + "/second");
}

TEST_F(KeepingLayers, AProjectLargerThanTheLimitCostsNoTaskAndIsCopiedOnce) {
  limit("retention.size = '1M'");
  enter_project("large", "3M");
  stored("head -c 120K /dev/zero >~/f");
  const std::string layers = names_in_state("layers");
  for (int count = 0; count < 2; ++count) stored("head -c 120K /dev/zero >~/f");
  EXPECT_TRUE(report({"gc"})["removed"].items().empty());
  EXPECT_EQ(split(names_in_state("tasks"), '\n').size(), 3U);
  EXPECT_EQ(names_in_state("layers"), layers);
}

TEST_F(KeepingLayers, HoldsThatNobodyNeedsAreReleasedAndDoubtfulOnesStay) {
  write("f", "base\n");
  const std::string ended = stored("echo own >g");
  checkpoint(ended);
  const std::string damaged = stored("true");
  const std::string locked = stored("true");
  const std::string live = detach({});
  const std::string base(trim(names_in_state("bases")));
  const std::string needed = names_in_state("layers");
  host(format(R"(cd ../state; echo broken >tasks/{0}/task.json; cd layers
    layer() {{ mkdir -p $1/tree $1/holders; echo x >$1/tree/f; touch $1/holders/$2; }}
    layer of-ended {1}; layer of-gone 000000000000; layer of-base {2}; layer of-gone-base base-0
    layer of-gone-image image-00; mkdir -p of-half-removed/tree
    layer x-damaged {0}; layer x-live {3}; layer x-locked {4}; layer x-unknown newer-kind
    flock -s ../tasks/{4} ${{S%% *}} gc)",
              damaged, ended, base, live, locked));
  EXPECT_EQ(names_in_state("layers"), needed + "x-damaged\nx-live\nx-locked\nx-unknown\n");
  EXPECT_TRUE(printed(fork(ended, "cat f g"), "base\nown\n"));
  stockade({"rm", "--force", live, damaged});
}

TEST_F(KeepingLayers, EmptyingTmpDropsItsLayersAndSparesAForkThatSharesThem) {
  const std::string parent = stored("echo w >f; head -c 2M /dev/urandom >/tmp/big");
  const std::string child =
      std::string(trim(stockade({"fork", "-d", parent, "--", "sh", "-c", "read line"}).out));
  const Value shared = report({"gc", "--size", "1M"})["freed"].items().at(0);
  EXPECT_EQ(shared["id"].text(), parent);
  EXPECT_EQ(shared["bytes"].integer(), 0);
  EXPECT_TRUE(
      printed(stockade({"exec", child, "--", "stat", "-c", "%s", "/tmp/big"}), "2097152\n"));
  stockade({"cancel", "--grace", "0", child});

  EXPECT_GE(report({"gc", "--size", "1M"})["bytes"].integer(), 2 * kMebibyte);
  EXPECT_LT(used_bytes(), kMebibyte);
  for (const std::string& id : {parent, child}) {
    EXPECT_TRUE(printed(
        stockade({"resume", id, "--", "sh", "-c", "cat f; touch /tmp/new; test ! -e /tmp/big"}),
        "w\n"));
  }
}

TEST_F(KeepingLayers, ACheckpointIsKeptWhileItsForksAreBeingStarted) {
  const std::string source = stored("echo kept >~/f; echo too >/tmp/f");
  const std::string point = checkpoint(source);
  const std::string unforked = checkpoint(source);
  limit("retention.age = '1ms'");
  for (int count = 0; count < 3; ++count) {
    EXPECT_TRUE(printed(fork(point, "cat ~/f /tmp/f"), "kept\ntoo\n"));
    EXPECT_TRUE(eventually([] { return stray_processes().empty(); }));
    EXPECT_EQ(stockade({"gc"}).code, 0);
  }
  EXPECT_EQ(names_in_state("tasks"), point + "\n") << "and not " << unforked;
  EXPECT_EQ(host(format("for n in 1 2 3 4; do ${{S%% *}} fork -q {} -- sh -c 'cat ~/f' & "
                        "${{S%% *}} gc -q & done; wait",
                        point)),
            "kept\nkept\nkept\nkept\n");
  EXPECT_TRUE(eventually([] { return stray_processes().empty(); }));
  host(format("touch -d '1 hour ago' ../state/tasks/{}/forked", point));
  EXPECT_TRUE(printed(stockade({"gc"}), point + "\n"));
}

using LayersOfTurns = WithLayers<HarnessFixture>;

TEST_F(LayersOfTurns, ATurnKeepsTheTmpThatItsTaskLoses) {
  script(R"({"say": "done"})");
  const std::string id =
      run({"--provider", "local"}, "echo w >f; echo early >/tmp/f").result["id"].text();
  stockade({"rm", checkpoint(id)});
  const std::string ask =
      R"(curl -s -d '{"model": "small", "messages": []}' $OPENAI_BASE_URL/chat/completions)";
  EXPECT_EQ(stockade({"resume", id, "--keep-turns", "--", "sh", "-c", ask}).code, 0);
  EXPECT_EQ(report({"gc", "--age", "0"})["freed"].items().at(0)["id"].text(), id);
  EXPECT_TRUE(printed(fork(id, "test ! -e /tmp/f"), ""));
  EXPECT_TRUE(printed(fork(id + "@1", "cat /tmp/f"), "early\n"));
}

class ImageLayers : public WithLayers<Imaged> {
 protected:
  void SetUp() override {
    Imaged::SetUp();
    images("stockade image import base.tar base");
  }

  const Words as_root_ = {"--image", "base", "--user", "root", "--mode", "none"};
};

// Puts the images' layers where format 1 had them.
constexpr const char* kToFormat1 = R"sh(
  cd ../state; mkdir -m 700 images/layers
  move() { test ! -d layers/$1 || { mv layers/$1/tree images/layers/$2; rm -r layers/$1; }; }
  move frame frame
  for config in images/configs/*; do
    id=
    for digest in $(jq -r '.rootfs.diff_ids[][7:]' $config); do
      id=$(printf '%s %s' "$id" $digest | sha256sum | cut -c-64); move $id $digest; move $digest $digest
    done
  done)sh";

TEST_F(ImageLayers, ThoseOfFormat1AreMovedWhereverAnEarlierTryStopped) {
  images("mkdir layer; echo x >layer/x; layer base; stockade image import oci two");
  const std::string inodes = "find ../state -name busybox -o -name x | xargs stat -c %i | sort";
  const std::string before = host(inodes);
  host(kToFormat1);
  // One layer has only its directory, one has no tree yet, and one is no image's.
  host(R"(cd ../state; set -- $(ls images/layers)
    mkdir -p layers/$1 layers/$2/holders images/layers/.old/half)");
  EXPECT_EQ(host("for n in 1 2 3; do $S -q --image two -- cat /x & done; wait"), "x\nx\nx\n");
  EXPECT_EQ(host(inodes + "; test ! -e ../state/images/layers"), before);

  EXPECT_EQ(stockade({"gc", "--age", "0"}).code, 0);
  host(kToFormat1);
  EXPECT_EQ(stockade({"image", "rm", "two"}).code, 0);
  EXPECT_EQ(host("find ../state -name x"), "");
  EXPECT_TRUE(printed(run(as_root_, "cat /app/main"), "one\n"));
}

TEST_F(ImageLayers, ACommitOfAForkOfForksShowsWhatThatForkSaw) {
  // With a task live, each fork under root has another block of ids than its parent had.
  Words idle;
  std::string id = stored("rm /etc/gone; mkdir /made; echo 1 >/made/f; echo 1 >/made/g", as_root_);
  Words steps = {"busybox mv /app/old /app/renamed; rm /made/g",
                 "busybox mv /made /moved; mkdir /app/old /made; echo 2 >/app/old/new",
                 "busybox chown 1234:1234 /moved/f; busybox ln /moved/f /moved/link"};
  // So many layers are squashed, and the deletions must outlast that.
  for (int count = 0; count < 8; ++count) steps.push_back(format("echo {0} >/app/n{0}", count));
  for (const std::string& step : steps) {
    if (idle.size() < 2) idle.push_back(detach({"--mode", "none"}));
    ASSERT_EQ(fork(id, step + "; true").code, 0);
    id = report({"show", "last"})["id"].text();
  }
  const std::string look =
      "busybox find /app /made /moved /etc/gone | busybox sort | "
      "busybox xargs stat -c '%n %u:%g %a %F'; cat /moved/* /app/*/*; true";
  const Outcome seen = fork(id, look);
  EXPECT_TRUE(contains(seen.out, "/app/renamed/file"));
  EXPECT_FALSE(contains(seen.out, "gone"));
  EXPECT_TRUE(contains(seen.out, world().is_privileged ? "/moved/f 1234:1234" : "/moved/f 0:0"));
  images(format("stockade image commit {} next", id));
  EXPECT_TRUE(
      printed(run({"--image", "next", "--user", "root", "--mode", "none"}, look), seen.out));
  stockade(Words{"rm", "--force"} + idle);
}

TEST_F(ImageLayers, AFolderIsStoredOnceAndGoesWithItsImageAndTasks) {
  const Words flags = {"--image", "base", "--workspace", "image:/app"};
  const std::string id = stored("echo two >main", flags);
  stored("true", flags);
  EXPECT_EQ(host("find ../state -name file | wc -l"), "2\n");
  EXPECT_EQ(stockade({"image", "rm", "--force", "base"}).code, 0);
  EXPECT_TRUE(contains(stockade({"diff", "--patch", id}).out, "-one\n+two\n"));
  images("stockade image import base.tar base");
  EXPECT_TRUE(printed(fork(id, "cat main old/file"), "two\nold\n"));
  EXPECT_EQ(stockade({"image", "rm", "--force", "base"}).code, 0);
  EXPECT_EQ(stockade({"gc", "--age", "0", "--force"}).code, 0);
  EXPECT_EQ(names_in_state("layers"), "");
}

TEST_F(ImageLayers, TmpIsFreedInAFrozenRootAndNoOlderFileShowsThrough) {
  const std::string fill = "busybox head -c 2000000 /dev/zero >/tmp/big; echo w >/note";
  const auto resume = [&](const std::string& id) {
    return stockade({"resume", id, "--", "sh", "-c", "cat /note; touch /tmp/new; ls /tmp"});
  };
  const std::string frozen = stored(fill, as_root_);
  stockade({"rm", checkpoint(frozen)});
  const std::string parent = stored("echo old >/tmp/big", as_root_);
  const std::string child = settled(fork(parent, fill));
  EXPECT_GT(report({"gc", "--size", "1M"})["bytes"].integer(), 4'000'000);
  for (const std::string& id : {frozen, child}) EXPECT_TRUE(printed(resume(id), "w\nnew\n"));
  EXPECT_TRUE(printed(fork(parent, "cat /tmp/big"), "old\n"));
}

using RootServedLayers = WithLayers<Confined>;

TEST_F(RootServedLayers, ACallerReadsAppliesAndForksTasksThatShareLayers) {
  host(format("echo old >f; echo base >kept; chown {} f kept", kTestUser));
  const std::string parent = ended("echo new >f; echo t >/tmp/t");
  const std::string child =
      create(format("{{'fork': '{}', 'command': ['sh', '-c', 'cat f kept >g']}}", parent), ann_);
  await(child, "ended", ann_);
  EXPECT_TRUE(answered(on(parent, "GET diff?patch=true"), 200, "-old\\n+new"));
  EXPECT_TRUE(answered(call("DELETE /v1/tasks/" + parent, "", ann_), 200));
  EXPECT_TRUE(answered(on(child, "GET diff?patch=true"), 200, "-old\\n+new"));
  EXPECT_EQ(on(child, "GET files?path=kept").text, "base\n");
  EXPECT_EQ(on(child, "GET files?path=/tmp/t").text, "t\n");
  EXPECT_TRUE(answered(call(format("GET /v1/tasks/{}/diff", child), "", bob_), 404));
  EXPECT_TRUE(answered(on(child, "POST apply", "{}"), 200));
  EXPECT_EQ(host("cat f g"), "new\nnew\nbase\n");
}

TEST_F(RootServedLayers, AnImageOfFormat1IsMovedWhenACallerFirstUsesIt) {
  host(R"(mkdir -p ../outside/root/bin; cd ../outside; cp /bin/busybox root/bin/sh
    tar -C root -cf base.tar bin; ${S%% *} image import base.tar base)");
  host(kToFormat1);
  ended("test ! -e /usr", ", 'policy': {'files': {'image': 'base'}}");
  EXPECT_FALSE(contains(names_in_state("images"), "layers"));
}

}  // namespace
}  // namespace stockade::test
