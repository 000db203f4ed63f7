#pragma once

#include <functional>
#include <memory>

#include "records/task_record.h"
#include "supervisor/enclosure.h"

namespace stockade {

// One --check command, in a sandbox of its own. It has a copy of the task's workspace and nothing
// else that the task could write: a fresh home, no volume, no network, and no write grant.
class Check {
 public:
  Check(const Surroundings& surroundings, const TaskRecord& record, const Enclosure& task,
        std::string command);

  CheckResult run();
  void cancel() const;
  const Result& ending() const { return ending_; }

 private:
  Result run_in(int directory);

  const Surroundings& surroundings_;
  const TaskRecord& record_;
  const Enclosure& task_;
  std::string command_;
  Result ending_;
  std::unique_ptr<Enclosure> enclosure_;
};

// Where a check's files are, in the task's directory.
inline constexpr const char* kCheckDirectory = "check";

}  // namespace stockade
