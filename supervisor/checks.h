#pragma once

#include <memory>
#include <string>

#include "store/task_record.h"
#include "supervisor/sandbox_instance.h"

namespace stockade::supervisor {

// One check, in a sandbox of its own on a copy of what the task left.
class Check {
 public:
  struct Brief {
    std::string name;
    std::vector<std::string> command;
    protocol::LaunchSpec spec;
    Fd secrets;
    std::function<void(sandbox::Sandbox&, int layers)> furnish = [](sandbox::Sandbox&, int) {};
  };

  // The task's orders, with no way out and nothing of the host to write.
  static protocol::LaunchSpec launch_spec_for(const SandboxInstance& task);

  Check(const Surroundings& surroundings, const store::TaskRecord& record, SandboxInstance& task,
        Note note)
      : surroundings_(surroundings), record_(record), task_(task), note_(std::move(note)) {}

  store::CheckResult run(Brief brief);
  void cancel() const;
  const store::Result& ending() const { return ending_; }

 private:
  store::Result run_in(int directory, Brief brief);

  const Surroundings& surroundings_;
  const store::TaskRecord& record_;
  SandboxInstance& task_;
  Note note_;
  store::Result ending_;
  std::unique_ptr<SandboxInstance> instance_;
};

// Where a check's files are, in the task's directory.
inline constexpr const char* kCheckDirectory = "check";

}  // namespace stockade::supervisor
