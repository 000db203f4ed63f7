// The operations on stored tasks and images, against a state directory that is filled by hand.

#include <gtest/gtest.h>
#include <sys/file.h>

#include <array>
#include <cstdlib>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/json.h"
#include "base/os/tree.h"
#include "base/path.h"
#include "engine/images/image_store.h"
#include "engine/images/inventory.h"
#include "engine/tasks/following.h"
#include "engine/tasks/listing.h"
#include "engine/tasks/questions.h"
#include "engine/tasks/removal.h"
#include "engine/tasks/task_files.h"
#include "engine/tasks/volumes.h"
#include "protocol/control.h"
#include "store/image_changes.h"

namespace stockade::engine {
namespace {

using TaskIds = std::vector<std::string>;

std::optional<ErrorKind> kind_thrown_by(const std::function<void()>& act) {
  try {
    act();
    return std::nullopt;
  } catch (const Error& error) {
    return error.kind();
  }
}

// Hands out one end of a socket pair in place of a task's control socket.
class PairedBroker : public Broker {
 public:
  PairedBroker() {
    auto [client, server] = make_socket_pair();
    client_ = std::move(client);
    supervisor.emplace(std::move(server));
  }
  Fd connect(const store::TaskRecord&, const WaitNotice&) const override {
    return duplicate(client_.get());
  }

  std::optional<Channel> supervisor;

 private:
  Fd client_;
};

class StoredState : public testing::Test {
 protected:
  StoredState() {
    if (!mkdtemp(base_.data())) throw Error::from_errno(errno, "make a directory");
    context_.caller = {.home = "/home/alice", .directory = "/project"};
    context_.home = {base_ + "/state", base_ + "/config"};
    context_.notify = [this](const Notice& notice) { notices_.push_back(notice); };
  }
  ~StoredState() override {
    remove_tree(open_at(AT_FDCWD, parent_path(base_), O_PATH).get(), base_name(base_));
  }

  // Each task is newer than the one before. Unless it is given another status, it has exited.
  store::TaskRecord add_task(store::Result result, const store::Definition& definition = {}) {
    if (result.status == store::Status::kRefused) result.status = store::Status::kExited;
    result.created = format("2025-01-01T00:00:{:02}.000000Z", ++count_);
    store::TaskRecord record = context_.store().make_task(result.id);
    record.save(result);
    record.save(definition);
    return record;
  }

  TaskIds listed(const ListTasksRequest& request,
                 const std::vector<std::string>& labels = {}) const {
    TaskIds ids;
    for (const store::Result& task : list_tasks(context_, request, labels).tasks)
      ids.push_back(task.id);
    return ids;
  }

  // Adds an image of one empty layer, whose digest is 64 times `digit`.
  std::string add_image(const std::string& name, char digit) const {
    const ImageStore images(context_);
    const std::string layer(64, digit);
    const Value empty = Object{{"rootfs", Object{{"diff_ids", Value::Array{}}}}};
    const std::string config = to_json(ImageStore::with_layers(empty, {layer}));
    make_directories(
        format("{}/volumes/{}/layers/0", images.store().path(), store::kImageDraftVolume), 0700);
    std::string digest = store::keep_image_draft(images.store(), config);
    if (!name.empty()) images.give_name(digest, name);
    return digest;
  }

  std::string base_ = testing::TempDir() + "stockade-state-XXXXXX";
  Context context_;
  std::vector<Notice> notices_;
  int count_ = 0;
};

TEST_F(StoredState, ATaskIsFoundByIdPrefixOrName) {
  add_task({.id = "aaaa11112222", .name = "build"});
  add_task({.id = "aaaa33334444"});
  const Tasks tasks(context_);
  for (const char* name : {"aaaa11112222", "aaaa1", "build"})
    EXPECT_EQ(tasks.find(name).id(), "aaaa11112222") << name;
  EXPECT_EQ(kind_thrown_by([&] { tasks.find("bbbb"); }), ErrorKind::kNotFound);
  EXPECT_EQ(kind_thrown_by([&] { tasks.find(""); }), ErrorKind::kNotFound);
  EXPECT_EQ(kind_thrown_by([&] { tasks.find("aaaa"); }), ErrorKind::kInvalid);
}

TEST_F(StoredState, LastReachesAnotherProjectOnlyToRead) {
  add_task({.id = "aaaa11112222"}, {.caller = {.directory = "/elsewhere"}});
  EXPECT_EQ(kind_thrown_by([&] { remove_tasks(context_, {.tasks = {.names = {"last"}}}); }),
            ErrorKind::kNotFound);
  EXPECT_TRUE(notices_.empty());
  EXPECT_EQ(show_task(context_, "last").task.id, "aaaa11112222");
  ASSERT_EQ(notices_.size(), 1U);
  EXPECT_EQ(notices_[0].show, Notice::Show::kOnTerminal);
}

TEST_F(StoredState, ListingFiltersByStateAndLabelsNewestFirst) {
  add_task({.id = "aaaa11112222", .labels = {{"team", "web"}}});
  add_task({.id = "bbbb11112222", .labels = {{"team", "db"}, {"urgent", ""}}});
  add_task({.id = "cccc11112222", .status = store::Status::kCheckpoint});
  EXPECT_EQ(listed({}), TaskIds{});
  EXPECT_EQ(listed({.includes_ended = true}), (TaskIds{"bbbb11112222", "aaaa11112222"}));
  EXPECT_EQ(listed({.status = store::Status::kCheckpoint}), TaskIds{"cccc11112222"});
  EXPECT_EQ(listed({.includes_ended = true}, {"team=web"}), TaskIds{"aaaa11112222"});
  EXPECT_EQ(listed({.includes_ended = true}, {"team", "urgent"}), TaskIds{"bbbb11112222"});
}

TEST_F(StoredState, APageReadsOnlyTheTasksThatItReaches) {
  add_task({.id = "aaaa11112222"});
  TaskIds read;
  TaskIndex index{.times = {{"older", "2001"}, {"oldest", "2000"}}};
  index.add_stored(context_.store());
  index.state_of = [&](const std::string& id) {
    read.push_back(id);
    return store::Result{.id = id, .status = store::Status::kQueued};
  };
  const TaskPage first = list_tasks(index, {.limit = 2});
  EXPECT_EQ(read, (TaskIds{"aaaa11112222", "older"}));
  const TaskPage second = list_tasks(index, {.after = first.next.value(), .limit = 2});
  ASSERT_EQ(second.tasks.size(), 1U);
  EXPECT_EQ(second.tasks[0].id, "oldest");
  EXPECT_FALSE(second.next);
}

TEST_F(StoredState, AJournalIsFollowedInWholeLinesUntilThePauseGivesUp) {
  const std::optional<store::Claim> claim = context_.store().claim("aaaa11112222");
  const store::TaskRecord record =
      add_task({.id = "aaaa11112222", .status = store::Status::kRunning});
  const Fd journal = open_at(record.fd(), store::kJournalFile, O_WRONLY | O_CREAT, 0600);
  write_all(journal.get(), "one\ntw");
  std::vector<std::string> lines;
  int pauses = 0;
  EXPECT_FALSE(follow_journal(
      Tasks(context_), record, [&](const std::string& line) { lines.push_back(line); },
      [&] {
        write_all(journal.get(), "o\nthr");
        return ++pauses < 2;
      }));
  EXPECT_EQ(lines, (std::vector<std::string>{"one", "two"}));
}

TEST_F(StoredState, ALiveTaskIsAConflictThatDoesNotStopOtherRemovals) {
  const std::optional<store::Claim> claim = context_.store().claim("aaaa11112222");
  const store::TaskRecord live =
      add_task({.id = "aaaa11112222", .status = store::Status::kRunning});
  add_task({.id = "bbbb11112222"});
  const RemoveResult result = remove_tasks(context_, {.tasks = {.names = {"aaaa", "bbbb"}}});
  ASSERT_EQ(result.failures.size(), 1U);
  EXPECT_EQ(result.failures[0].kind(), ErrorKind::kConflict);
  EXPECT_EQ(result.to_value()["removed"].items().at(0)["id"].text(), "bbbb11112222");
  EXPECT_EQ(context_.store().task_ids(), TaskIds{"aaaa11112222"});
  EXPECT_EQ(kind_thrown_by([&] { Tasks(context_).hold_ended(live, LOCK_SH); }),
            ErrorKind::kConflict);
}

TEST_F(StoredState, LogsKeepTheirStreamsApart) {
  const store::TaskRecord record = add_task({.id = "aaaa11112222"});
  create_file(record.fd(), store::kStdoutLog, std::string(100'000, 'o'), 0600);
  create_file(record.fd(), store::kStderrLog, "oops", 0600);
  for (const bool follows : {false, true}) {
    std::array<std::string, 2> logs;
    read_logs(context_, {"aaaa", follows}, [&](LogStream stream, std::string_view bytes) {
      logs.at(static_cast<size_t>(stream)) += bytes;
    });
    EXPECT_EQ(logs[0], std::string(100'000, 'o'));
    EXPECT_EQ(logs[1], "oops");
  }
  EXPECT_EQ(read_log_part(record, LogStream::kStderr, 1, 2), "op");
  EXPECT_EQ(read_log_part(record, LogStream::kStderr, -2, 9), "ps");
  EXPECT_EQ(read_log_part(record, LogStream::kStderr, -9, 9), "oops");
}

TEST_F(StoredState, AnAnswerGoesToTheSupervisorThroughTheBroker) {
  add_task({.id = "aaaa11112222", .name = "my-build"});
  PairedBroker broker;
  context_.broker = &broker;
  protocol::send(*broker.supervisor, protocol::reply::ChangeOutcome{true});
  const AnswerResult result = answer_question(context_, {"my-build-7", true, "alice"});
  EXPECT_EQ(to_json(result.to_value()), R"({"id":"my-build-7","answered":true,"granted":true})");
  const auto sent = protocol::expect<protocol::request::Answer>(*broker.supervisor);
  EXPECT_EQ(sent.question, 7);
  EXPECT_EQ(sent.by, "alice");
}

TEST_F(StoredState, AnEndedTaskHasNothingToAnswerOrRevoke) {
  add_task({.id = "aaaa11112222"});
  EXPECT_TRUE(list_questions(context_, {"aaaa"}).empty());
  const AnswerResult result = answer_question(context_, {"aaaa-1", true, "alice"});
  EXPECT_FALSE(result.was_open);
  EXPECT_FALSE(result.granted);
  EXPECT_EQ(kind_thrown_by([&] { answer_question(context_, {"aaaa", true, "alice"}); }),
            ErrorKind::kInvalid);
  EXPECT_EQ(kind_thrown_by([&] { revoke_host(context_, {"aaaa", "example.org", "alice"}); }),
            ErrorKind::kConflict);
}

TEST_F(StoredState, AVolumeIsRemovedOnlyByAPlainName) {
  make_directory(context_.store().directory("volumes").get(), "data", 0700);
  EXPECT_EQ(kind_thrown_by([&] { remove_volume(context_, "../volumes"); }), ErrorKind::kInvalid);
  remove_volume(context_, "data");
  EXPECT_EQ(kind_thrown_by([&] { remove_volume(context_, "data"); }), ErrorKind::kNotFound);
}

TEST_F(StoredState, AnImageIsFoundByShortNameOrDigest) {
  const std::string digest = add_image("docker.io/library/debian:12", 'a');
  const ImageStore images(context_);
  EXPECT_EQ(images.find("debian:12"), digest);
  EXPECT_EQ(images.find(digest.substr(0, 12)), digest);
  EXPECT_EQ(kind_thrown_by([&] { images.find(digest.substr(0, 11)); }), ErrorKind::kNotFound);
  EXPECT_EQ(kind_thrown_by([&] { images.find("../debian"); }), ErrorKind::kInvalid);
}

TEST_F(StoredState, AnImageOutlivesOneOfItsNamesAndStaysWhileATaskUsesIt) {
  const std::string digest = add_image("one", 'a');
  add_image("two", 'a');
  add_task({.id = "aaaa11112222"}, {.image = Image{.digest = digest}});
  const RemoveImagesResult result = remove_images(context_, {.names = {"one", "two"}});
  EXPECT_EQ(result.removed, std::vector<std::string>{"one"});
  ASSERT_EQ(result.failures.size(), 1U);
  EXPECT_EQ(result.failures[0].kind(), ErrorKind::kConflict);
  EXPECT_EQ(list_images(context_, {}).images.at(0).name, "two:latest");

  EXPECT_TRUE(remove_images(context_, {.names = {"two"}, .is_forced = true}).failures.empty());
  EXPECT_TRUE(list_images(context_, {}).images.empty());
  EXPECT_FALSE(status_at(context_.store().directory("layers").get(), std::string(64, 'a')));
}

TEST(TaskPaths, AreReadAsTheTaskWouldAndSpareTheKernelsFiles) {
  const store::Definition definition{.caller = {.home = "/home/alice"},
                                     .workspace_target = "/work"};
  EXPECT_EQ(inside_path(definition, "src/../notes"), "/work/notes");
  EXPECT_EQ(inside_path(definition, "~/.cache"), "/home/alice/.cache");
  for (const char* path : {"/", "..", "/proc/1/environ", "../sys"})
    EXPECT_THROW(inside_path(definition, path), Error) << path;
}

}  // namespace
}  // namespace stockade::engine
