#include <gtest/gtest.h>

#include <deque>
#include <string>

#include "base/clock.h"
#include "base/json.h"
#include "base/os/tree.h"
#include "engine/audit/audit.h"
#include "engine/audit/finding_text.h"
#include "engine/audit/learn/draft.h"
#include "engine/scratch_directory.h"

namespace stockade::test {
namespace {

// A task's directory with a journal that the test writes by hand.
class Findings : public testing::Test {
 protected:
  Findings() {
    record_.save(store::Definition{.policy = Object{}, .caller = caller_});
    add_transition(Value(), store::Status::kRunning);
    add(R"({"type": "policy", "policy": {}})");
    add(R"({"type": "audit", "level": "files"})");
  }

  void add(const std::string& json) { add_event(parse_json(json, "event")); }
  void add_event(Value event) {
    event.add("time", utc_text(now_nanoseconds()));
    journal_ += to_json(event) + "\n";
  }
  void add_transition(const Value& from, store::Status status) {
    result_.status = status;
    add_event(Object{{"type", "transition"}, {"from", from}, {"result", result_.to_value()}});
  }
  void add_use(const std::string& path, const std::string& access) {
    add(format(R"({{"type": "files", "entries": [{{"path": "{}", "access": ["{}"], "pid": 7}}]}})",
               path, access));
  }

  const engine::Trail& read_trail() {
    replace_file(record_.fd(), store::kJournalFile, journal_);
    return trails_.emplace_back(record_);
  }
  engine::PolicyDraft draft() {
    read_trail();
    return {trails_, caller_};
  }

  const Caller caller_ = Caller::of_this_process();
  const engine::ScratchDirectory directory_{engine::Context{.caller = caller_}};
  const store::TaskRecord record_{directory_.path(), "task",
                                  open_at(AT_FDCWD, directory_.path(), O_RDONLY),
                                  FileAccess::direct()};
  store::Result result_;
  std::string journal_;
  std::deque<engine::Trail> trails_;
};

TEST_F(Findings, RepeatedUsesOfAFileAreOneFinding) {
  for (const char* access : {"open", "read", "write", "read"}) add_use("/work/a", access);
  const engine::Trail& trail = read_trail();
  ASSERT_EQ(trail.findings().size(), 1U);
  EXPECT_EQ(verb_of(trail.findings()[0]), "read,write");
  EXPECT_EQ(completeness_of(trail), "complete so far");
}

TEST_F(Findings, AHalfWrittenEventIsReadOnceItIsWhole) {
  add_use("/work/a", "read");
  const std::string rest = journal_.substr(journal_.size() - 9);
  journal_.resize(journal_.size() - rest.size());
  EXPECT_TRUE(read_trail().findings().empty());
  write_all(open_at(record_.fd(), store::kJournalFile, O_WRONLY | O_APPEND).get(), rest);
  trails_[0].read_new_events();
  EXPECT_EQ(trails_[0].findings().size(), 1U);
}

TEST_F(Findings, AnAuditThatEndsBeforeItsTaskIsIncomplete) {
  add_transition("running", store::Status::kSuccess);
  EXPECT_EQ(completeness_of(read_trail()), "INCOMPLETE: its supervisor did not see it to the end");
}

TEST_F(Findings, AFilterNeedsEveryFieldAndAnyValue) {
  add_use("/work/src/a.c", "write");
  const engine::Finding& file = read_trail().findings().at(0);
  const auto accepts = [&](const engine::FindingFilter& filter) { return filter.accepts(file); };
  EXPECT_TRUE(accepts({}));
  EXPECT_TRUE(accepts({.paths = {"/etc", "/work"}, .pids = {7}}));
  EXPECT_TRUE(accepts({.access = store::use::kWrite, .paths = {"/**/*.c"}}));
  EXPECT_FALSE(accepts({.paths = {"/work"}, .pids = {8}}));
  EXPECT_FALSE(accepts({.kinds = {engine::Finding::Kind::kHost}}));
  EXPECT_FALSE(accepts({.access = store::use::kDelete}));
}

TEST_F(Findings, LearningLowersLimitsButKeepsOneThatWasMet) {
  result_.usage = {.wall_ms = 4000, .peak_memory_bytes = 100 << 20, .output_bytes = 5};
  result_.limit = "output";
  add_transition("running", store::Status::kLimit);
  engine::PolicyDraft learned = draft();
  learned.policy.limits.output = 8 << 20;
  narrow_limits(learned);
  EXPECT_EQ(learned.policy.limits.time, std::chrono::seconds(20));
  EXPECT_EQ(learned.policy.limits.memory, 256U << 20);
  EXPECT_EQ(learned.policy.limits.output, 8U << 20);
}

TEST_F(Findings, LearningNarrowsAGrantOnlyIfTheAuditIsComplete) {
  const std::string& top = directory_.path();
  make_directories(top + "/data/used", 0700);
  add_use(top + "/data/used", "read");
  const auto learned_reads = [&] {
    engine::PolicyDraft learned = draft();
    learned.policy.files.read = {{top + "/data"}, {top + "/unused"}};
    narrow_files(learned);
    std::vector<std::string> paths;
    paths.reserve(learned.policy.files.read.size());
    for (const policies::PathGrant& grant : learned.policy.files.read) paths.push_back(grant.path);
    return paths;
  };
  EXPECT_EQ(learned_reads(), std::vector{top + "/data/used"});
  add(R"({"type": "audit_loss", "reason": "the queue overflowed", "events": 1})");
  EXPECT_EQ(learned_reads(), (std::vector{top + "/data", top + "/unused"}));
}

}  // namespace
}  // namespace stockade::test
