#pragma once

#include <memory>
#include <string>

#include "store/task_record.h"
#include "supervisor/sandbox_instance.h"

namespace stockade {

// One check, in a sandbox of its own on a copy of what the task left.
class Check {
 public:
  struct Brief {
    std::string name;
    std::vector<std::string> command;
    Orders orders;
    Fd secrets;
    std::function<void(Sandbox&, int layers)> furnish = [](Sandbox&, int) {};
  };

  // The task's orders, with no way out and nothing of the host to write.
  static Orders orders_for(const Enclosure& task);

  Check(const Surroundings& surroundings, const TaskRecord& record, Enclosure& task, Note note)
      : surroundings_(surroundings), record_(record), task_(task), note_(std::move(note)) {}

  CheckResult run(Brief brief);
  void cancel() const;
  const Result& ending() const { return ending_; }

 private:
  Result run_in(int directory, Brief brief);

  const Surroundings& surroundings_;
  const TaskRecord& record_;
  Enclosure& task_;
  Note note_;
  Result ending_;
  std::unique_ptr<Enclosure> enclosure_;
};

// Where a check's files are, in the task's directory.
inline constexpr const char* kCheckDirectory = "check";

}  // namespace stockade
