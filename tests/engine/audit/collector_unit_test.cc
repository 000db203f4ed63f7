// The file collector on plain directories, with no sandbox.

#include <gtest/gtest.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "base/os/process.h"
#include "base/os/tree.h"
#include "base/path.h"
#include "engine/scratch_directory.h"
#include "supervisor/audit/file_collector.h"

namespace stockade::supervisor {
namespace {

using Paths = std::set<std::string>;

class AuditedDirectory : public testing::Test {
 protected:
  std::string at(const std::string& path) const { return join_path(scratch_.path(), path); }
  void make_folder(const std::string& path) const { make_directories(at(path), 0755); }
  void make_node(const std::string& path, mode_t type) const {
    make_folder(parent_path(path));
    check(mknod(at(path).c_str(), type | 0644, 0), "make {}", path);
  }
  void make_file(const std::string& path) const { make_node(path, S_IFREG); }
  void make_whiteout(const std::string& path) const { make_node(path, S_IFCHR); }
  int open_layer(const std::string& path) {
    make_folder(path);
    return layers_.emplace_back(open_at(AT_FDCWD, at(path), O_RDONLY | O_DIRECTORY)).get();
  }

  const engine::ScratchDirectory scratch_{engine::Context{.caller = Caller::of_this_process()}};
  std::vector<Fd> layers_;
};

// The task's root is the scratch directory, and its one area is /w.
class CollectorSteps : public AuditedDirectory {
 protected:
  static constexpr size_t kMany = 2000;

  void watch(const Area& area) {
    make_folder("w");
    collector_.watch({open_layer(""), -1, 0, {}, {{"/w", area}}, "/elsewhere"});
  }

  // Runs the loop until the collector has caught up, beside a timer that is always due. Returns the
  // most paths that were journaled between two calls of that timer.
  size_t catch_up(const EventLoop::Callback& on_caught_up = [] {}) {
    const auto owner = std::make_shared<bool>();
    size_t before = journaled_.size();
    size_t most = 0;
    bool is_done = false;
    collector_.when_caught_up(owner, [&] {
      is_done = true;
      on_caught_up();
    });
    Timer timer(loop_);
    const EventLoop::Callback tick = [&] {
      log_.flush();
      most = std::max(most, journaled_.size() - std::exchange(before, journaled_.size()));
      if (is_done) return loop_.stop();
      timer.after({}, tick);
    };
    timer.after({}, tick);
    loop_.run();
    return most;
  }

  Paths paths_with(const std::string& access) const {
    Paths paths;
    for (const Value& entry : journaled_) {
      if (std::ranges::count(entry["access"].texts(), access) > 0)
        paths.insert(entry["path"].text());
    }
    return paths;
  }

  // Makes one huge directory and many small ones. Returns their paths as they would be at /w/tree.
  Paths make_huge_tree(const std::string& top) const {
    for (size_t index = 0; index < kMany; ++index) make_file(format("{}/flat/{}", top, index));
    for (size_t index = 0; index < kMany / 4; ++index) make_folder(format("{}/{}", top, index));
    Paths paths = {"/w/tree"};
    for (const auto& entry : std::filesystem::recursive_directory_iterator(at(top)))
      paths.insert("/w/tree" + entry.path().string().substr(at(top).size()));
    return paths;
  }

  EventLoop loop_;
  Value::Array journaled_;
  AuditLog log_{loop_, [this](std::string_view type, Object fields) {
                  EXPECT_EQ(type, "files");
                  const Value event = std::move(fields);
                  std::ranges::copy(event["entries"].items(), std::back_inserter(journaled_));
                }};
  ProcessTable processes_;
  FileCollector collector_{loop_, log_, processes_, false, true, {[](bool) {}, [] {}}};
};

TEST_F(CollectorSteps, ATreeThatIsMovedInIsListedBetweenTimersAndWatchedBeforeTheCallback) {
  const Paths tree = make_huge_tree("away");
  watch({.path = "/w"});
  std::filesystem::rename(at("away"), at("w/tree"));
  // Only a watch can see a file that comes and goes.
  Paths brief;
  const size_t most_at_once = catch_up([&] {
    log_.flush();
    EXPECT_EQ(paths_with("write"), tree);
    for (size_t index = 0; index < kMany / 4; ++index) {
      const std::string path = format("w/tree/{}/brief", index);
      make_file(path);
      std::filesystem::remove(at(path));
      brief.insert("/" + path);
    }
  });
  EXPECT_LT(most_at_once, kMany / 2);
  catch_up();
  EXPECT_EQ(paths_with("delete"), brief);
}

TEST_F(CollectorSteps, ALowerTreeThatIsRemovedIsListedBetweenTimers) {
  const Paths tree = make_huge_tree("lower/tree");
  make_folder("w/tree");
  watch({.path = "/w",
         .is_granted = true,
         .may_be_walked = false,
         .upper = open_layer("upper"),
         .lower = {open_layer("lower")}});
  std::filesystem::remove(at("w/tree"));
  EXPECT_LT(catch_up(), kMany / 2);
  EXPECT_EQ(paths_with("delete"), tree);
}

TEST_F(CollectorSteps, AFreezeDuringAListingHidesNothingEarlierAndTheEndListsTheRest) {
  const Paths tree = make_huge_tree("away");
  watch({.path = "/w"});
  std::filesystem::rename(at("away"), at("w/tree"));
  collector_.collect();
  make_file("w/before");
  collector_.set_frozen(true);
  make_file("w/during");
  collector_.set_frozen(false);
  make_file("w/after");
  collector_.finish();
  log_.flush();
  Paths expected = tree;
  expected.insert({"/w/before", "/w/after"});
  EXPECT_EQ(paths_with("write"), expected);
}

// The lower layers are "top", "middle" and "bottom".
class LowerLayers : public AuditedDirectory {
 protected:
  void set_mark(const std::string& path, const std::string& mark, const std::string& value) const {
    make_folder(path);
    const std::string name = (area_.has_user_marks ? "user.overlay." : "trusted.overlay.") + mark;
    check(setxattr(at(path).c_str(), name.c_str(), value.data(), value.size(), 0), "set a mark");
  }

  Paths walk(const std::string& top) const {
    Paths paths;
    for (overlay::LowerWalk walk(area_, top); !walk.is_done();) {
      if (const std::optional<std::string> path = walk.step()) {
        EXPECT_TRUE(paths.insert(*path).second) << *path;
      }
    }
    return paths;
  }

  Area area_{.upper = open_layer("upper"),
             .lower = {open_layer("top"), open_layer("middle"), open_layer("bottom")}};
};

TEST_F(LowerLayers, AWhiteoutAFileOrAnOpaqueMarkOnAnyAncestorHidesTheLayersBeneath) {
  for (const std::string name : {"merged", "removed", "replaced", "linked", "opaque"}) {
    make_file("top/" + name + "/a/b/high");
    make_file("bottom/" + name + "/a/b/low");
  }
  make_whiteout("middle/removed");
  make_file("middle/replaced");
  std::filesystem::create_symlink("../bottom/linked", at("middle/linked"));
  set_mark("middle/opaque", "opaque", "y");
  EXPECT_EQ(walk("merged/a/b"), (Paths{"merged/a/b", "merged/a/b/high", "merged/a/b/low"}));
  for (const std::string name : {"removed", "replaced", "linked", "opaque"})
    EXPECT_EQ(walk(name + "/a/b"), (Paths{name + "/a/b", name + "/a/b/high"}));
}

TEST_F(LowerLayers, ANameIsListedOnceAndAsItsHighestLayerHasIt) {
  for (const char* path :
       {"top/d/twice", "bottom/d/twice", "bottom/d/gone/f", "middle/d/file", "bottom/d/file/f"})
    make_file(path);
  make_whiteout("top/d/gone");
  EXPECT_EQ(walk("d"), (Paths{"d", "d/twice", "d/file"}));
  EXPECT_EQ(walk("d/gone"), Paths{});
}

TEST_F(LowerLayers, AFileThatALowerLayerHidesIsNotTheOriginalOfACopy) {
  for (const char* name : {"shown", "hidden"}) {
    make_file(format("bottom/{}/f", name));
    make_file(format("upper/{}/f", name));
    set_mark(format("upper/{}", name), "origin", "");
    std::filesystem::last_write_time(
        at(format("upper/{}/f", name)),
        std::filesystem::last_write_time(at(format("bottom/{}/f", name))));
  }
  set_mark("middle/hidden", "opaque", "y");
  Paths copies;
  overlay::for_each_unchanged_copy(area_, 0, [&](const std::string& path) { copies.insert(path); });
  EXPECT_EQ(copies, Paths{"shown/f"});
}

using RootLowerLayers = LowerLayers;

TEST_F(RootLowerLayers, RedirectsAreFollowedAsTheKernelFollowsThem) {
  area_.has_user_marks = false;
  for (const char* path :
       {"bottom/d/first/sub/low", "bottom/d/third/wrong", "bottom/far/sub/low",
        "bottom/d/shut/wrong", "middle/d/second/sub/mid", "top/d/third/sub/high"})
    make_file(path);
  make_whiteout("middle/d/first");
  set_mark("middle/d/second", "redirect", "first");
  make_whiteout("top/d/second");
  set_mark("top/d/third", "redirect", "second");
  set_mark("top/d/shut", "opaque", "y");
  set_mark("top/d/shut/moved", "redirect", "/far");
  make_folder("merged");
  const Value shown = in_child([&] {
    check(unshare(CLONE_NEWNS), "make a mount namespace");
    check(mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), "make the mounts private");
    const std::string options =
        format("lowerdir={}:{}:{},redirect_dir=follow", at("top"), at("middle"), at("bottom"));
    check(mount("overlay", at("merged").c_str(), "overlay", 0, options.c_str()), "mount");
    std::vector<std::string> paths = {"d"};
    for (const auto& entry : std::filesystem::recursive_directory_iterator(at("merged/d")))
      paths.push_back(entry.path().string().substr(at("merged").size() + 1));
    return Value::list(paths);
  });
  const std::vector<std::string> paths = shown.texts();
  EXPECT_EQ(walk("d"), Paths(paths.begin(), paths.end()));
  EXPECT_EQ(walk("d/third/sub").size(), 4);
  EXPECT_TRUE(walk("d/shut").contains("d/shut/moved/sub/low"));
}

}  // namespace
}  // namespace stockade::supervisor
