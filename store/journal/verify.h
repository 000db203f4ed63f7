#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "store/journal/signing.h"
#include "store/task_record.h"

namespace stockade::store {

struct Verdict {
  std::string task_id;
  uint64_t journals = 0;
  uint64_t events = 0;
  std::vector<std::string> problems;  // None, if the record is whole.
};

// A task's journals, change list and logs.
Verdict verify_task(int directory, const std::string& task_id, const std::string& public_key);
Verdict verify_task(const TaskRecord& record, const std::string& public_key);
// What export_task() wrote, or a journal by itself.
Verdict verify_file(int fd, const std::string& public_key);

// Writes all that verify_task() reads as one signed file.
void export_task(int directory, const SigningKey& key, int output);

}  // namespace stockade::store
