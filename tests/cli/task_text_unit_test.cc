#include "cli/task_text.h"

#include <gtest/gtest.h>

#include "base/clock.h"

namespace stockade::cli {
namespace {

TEST(TaskText, TheTableFitsTheLongestNameAndRoundsAgesDown) {
  const std::vector<store::Result> tasks = {{.id = "aaaa11112222",
                                             .status = store::Status::kExited,
                                             .exit_code = 3,
                                             .name = "nightly",
                                             .command = "make",
                                             .created = "2025-01-01T02:58:01.000000Z"},
                                            {.id = "bbbb11112222",
                                             .status = store::Status::kRunning,
                                             .created = "2025-01-01T00:00:01.000000Z"}};
  EXPECT_EQ(task_table(tasks, from_utc_text("2025-01-01T03:00:00.000000Z")),
            "ID            NAME     STATUS           AGE  COMMAND\n"
            "aaaa11112222  nightly  exited 3        119s  make\n"
            "bbbb11112222  -        running           2h  -\n");
}

TEST(TaskText, DetailsLeaveOutEmptyFieldsAndEscapeWhatATaskWrote) {
  const store::Result task{.id = "aaaa11112222", .status = store::Status::kRunning};
  EXPECT_EQ(task_details(task), "id         aaaa11112222\nstatus     running\n");
  store::Result hostile = task;
  hostile.output = "\x1b[2J";
  EXPECT_EQ(task_details(hostile).find('\x1b'), std::string::npos);
}

}  // namespace
}  // namespace stockade::cli
