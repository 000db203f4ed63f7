#include "supervisor/task_state.h"

#include <gtest/gtest.h>

#include "store/store.h"
#include "tests/support/fixture.h"

namespace stockade::test {
namespace {

using supervisor::TaskState;

class TaskStates : public Scratch {
 protected:
  store::TaskRecord new_record() {
    const store::Store store(base_ + "/records");
    store::Claim claim = store.claim_new_task();
    store::TaskRecord record = store.make_task(claim.id());
    store.release(std::move(claim));
    return record;
  }
};

TEST_F(TaskStates, ATaskThatWaitsIsStillInItsPhase) {
  const store::TaskRecord record = new_record();
  TaskState state(record, {}, {});
  EXPECT_FALSE(state.set_waiting_reason("an answer"));  // It is still queued.
  state.start({}, true);
  EXPECT_FALSE(state.set_waiting_reason(""));
  EXPECT_TRUE(state.set_waiting_reason("an answer"));
  EXPECT_EQ(state.result().status, store::Status::kWaiting);
  EXPECT_EQ(state.phase_name(), "setting-up");
  state.end_setup();
  EXPECT_EQ(state.phase_name(), "running");
  EXPECT_TRUE(state.set_waiting_reason(""));
  EXPECT_EQ(record.journalled_result().status, store::Status::kRunning);
}

TEST_F(TaskStates, OnlyTheTablesMovesAreMade) {
  const store::TaskRecord record = new_record();
  TaskState state(record, {}, {});
  EXPECT_THROW(state.begin_checks({}), Error);
  state.start({}, false);
  EXPECT_THROW(state.end({.status = store::Status::kSuccess}), Error);  // No check has run.
  state.begin_checks({});
  EXPECT_FALSE(state.set_waiting_reason("an answer"));
  state.retry({});
  state.end({.status = store::Status::kExited});
  EXPECT_THROW(state.retry({}), Error);
  state.end_as_lost();
  EXPECT_EQ(state.result().status, store::Status::kExited);
}

TEST_F(TaskStates, TheNextSupervisorEndsAnUnfinishedTaskAsLost) {
  const store::TaskRecord record = new_record();
  TaskState(record, {}, {}).start({}, false);
  TaskState(record).end_as_lost();
  EXPECT_EQ(record.journalled_result().status, store::Status::kLost);
}

}  // namespace
}  // namespace stockade::test
