#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "store/journal/signing.h"
#include "store/task_record.h"

// Checks that a task's record is as it was sealed, and exports a record for checking elsewhere.
namespace stockade::store {

// What a verification found.
struct Verdict {
  std::string task_id;
  uint64_t journals = 0;
  uint64_t events = 0;
  std::vector<std::string> problems;  // Up to 20. Empty if the record is intact.
};

// Verifies a task's journals, and the files that their seal vouches for.
Verdict verify_task(const TaskRecord& record, const std::string& public_key);
// Verifies a file that export_task() wrote, or a single journal.
Verdict verify_file(int fd, const std::string& public_key);

// Writes everything that verify_task() reads to `output`, as one signed file.
void export_task(const TaskRecord& record, const SigningKey& key, int output);

}  // namespace stockade::store
