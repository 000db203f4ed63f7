#include "store/store.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <set>

#include "base/digest.h"
#include "base/os/links.h"
#include "base/os/tree.h"
#include "base/path.h"
#include "store/files/baseline.h"
#include "store/last_task.h"
#include "store/queue_store.h"

namespace stockade::test {
namespace {

// Works directly, and notes each name that passes through it.
struct RecordingAccess : FileAccess {
  long try_open(int directory, const std::string& path, int flags, mode_t mode,
                uint64_t resolve) const override {
    opened.insert(base_name(path));
    return FileAccess::try_open(directory, path, flags, mode, resolve);
  }
  void replace_file(int directory, const std::string& name, std::string_view bytes) const override {
    replaced.insert(name);
    FileAccess::replace_file(directory, name, bytes);
  }
  std::optional<std::string> read_xattr(int, const std::string& name) const override {
    return name == "trusted.overlay.opaque" ? std::optional<std::string>("y") : std::nullopt;
  }
  uid_t state_owner() const override { return owner; }

  mutable std::set<std::string> opened;
  mutable std::set<std::string> replaced;
  uid_t owner = geteuid();
};

class StateDirectory : public testing::Test {
 protected:
  void TearDown() override {
    remove_tree(open_at(AT_FDCWD, parent_path(path_), O_PATH).get(), base_name(path_));
  }

  const std::string path_ =
      join_path(real_path(testing::TempDir()), "state-" + hex(random_bytes(8)));
  const std::string id_ = "0123456789ab";
  RecordingAccess access_;
  const store::Store store_{path_, access_};
};

TEST_F(StateDirectory, ARecordUsesTheAccessOfItsStore) {
  store_.make_task(id_).save(store::Definition{.command = {"true"}});
  const store::TaskRecord record = store_.open_task(id_).value();
  EXPECT_EQ(record.definition().command, std::vector<std::string>{"true"});
  record.set_applied(7);
  EXPECT_EQ(record.applied_at(), 7);
  for (const char* name : {"0123456789ab", "task.json", "applied"})
    EXPECT_TRUE(access_.opened.contains(name)) << name;
  EXPECT_TRUE(access_.replaced.contains("applied"));
}

TEST_F(StateDirectory, AViewAndABaselineUseTheAccessThatTheyAreGiven) {
  const Fd upper = store_.directory("upper");
  const Fd lower = store_.directory("lower");
  make_directory(upper.get(), "d", S_IRWXU);
  create_file(make_directory(lower.get(), "d", S_IRWXU).get(), "below", "", 0600);
  const auto shows_lower_file = [&](const FileAccess& access) {
    std::vector<Fd> layers;
    for (const Fd* layer : {&upper, &lower}) layers.push_back(duplicate(layer->get()));
    const store::View view(std::move(layers), {}, store::Marks::kTrusted, {}, access);
    return view.find("d/below").has_value();
  };
  EXPECT_TRUE(shows_lower_file(FileAccess::direct()));
  EXPECT_FALSE(shows_lower_file(access_));  // It reports every directory as opaque.

  store::Baseline baseline(upper.get(), access_);
  baseline.note_applied("/a", {});
  baseline.save(upper.get());
  EXPECT_TRUE(access_.replaced.contains("baseline"));
  EXPECT_NE(store::Baseline(upper.get()).find("/a"), nullptr);
}

TEST_F(StateDirectory, IsRefusedIfAnotherUserOwnsIt) {
  access_.owner = geteuid() + 1;
  EXPECT_THROW(store::Store(path_, access_), Error);
}

TEST_F(StateDirectory, AClaimIsAbandonedOnlyOnceItsHolderLetsGo) {
  std::optional<store::Claim> claim = store_.claim(id_);
  EXPECT_TRUE(store_.is_held(id_));
  EXPECT_FALSE(store_.claim(id_));
  EXPECT_TRUE(store::Store::abandoned_claims(path_).empty());
  claim.reset();
  EXPECT_TRUE(store_.is_claimed(id_));
  EXPECT_EQ(store::Store::abandoned_claims(path_).size(), 1U);
}

TEST_F(StateDirectory, TheSearchForTheLastTaskWarnsOfADamagedOne) {
  create_file(store_.make_task(id_).fd(), store::kDefinitionFile, R"({"directory":"/a")", 0600);
  std::vector<std::string> warnings;
  const auto warn = [&](const Error& error) { warnings.emplace_back(error.what()); };
  EXPECT_FALSE(store::newest_task_of(store_, "/a", warn));
  ASSERT_EQ(warnings.size(), 1U);
  EXPECT_TRUE(warnings[0].starts_with("warning: task " + id_)) << warnings[0];
}

TEST(QueueEvents, AreReadAsTheyWereAnnounced) {
  const Pipe pipe = make_pipe();
  set_nonblocking(pipe.reader.get());
  store::QueueStore::announce(pipe.writer.get(), "first", "ann");
  store::QueueStore::announce(pipe.writer.get(), "second");
  std::string seen;
  for (const auto& [id, caller] : store::QueueStore::read_events(pipe.reader.get()))
    seen += format("{}={};", id, caller);
  EXPECT_EQ(seen, "first=ann;second=;");
  EXPECT_TRUE(store::QueueStore::read_events(pipe.reader.get()).empty());
}

TEST_F(StateDirectory, AQueueAcceptsAnIdOnceAndKeepsItsOwner) {
  const store::QueueStore queue(store_, "service");
  queue.prepare();
  const std::string id = queue.id_for("ann", "key");
  EXPECT_NE(id, queue.id_for("bob", "key"));
  const store::QueueEntry entry{id, "ann", "2026-01-02T03:04:05.000000Z", Object{}, ""};
  EXPECT_TRUE(queue.accept(entry));
  EXPECT_FALSE(queue.accept(entry));
  queue.end_unstarted(entry, store::Status::kCancelled, Error("it was cancelled"));
  EXPECT_FALSE(queue.is_queued(id));
  EXPECT_EQ(queue.unstarted(id).value().reason, "it was cancelled");
  EXPECT_TRUE(queue.has("ann", id));
  EXPECT_FALSE(queue.has("bob", id));
}

}  // namespace
}  // namespace stockade::test
