#pragma once

#include <memory>
#include <string>

#include "store/task_record.h"
#include "supervisor/sandbox_instance.h"

namespace stockade::supervisor {

// One check, in a sandbox of its own on a copy of what the task left.
class Check {
 public:
  struct Request {
    std::string name;
    std::vector<std::string> command;
    protocol::LaunchSpec spec;
    Fd secrets;
    std::function<void(sandbox::Sandbox&, int layers)> populate = [](sandbox::Sandbox&, int) {};
  };

  // The task's orders, with no way out and nothing of the host to write.
  static protocol::LaunchSpec launch_spec_for(const SandboxInstance& task);

  Check(const SupervisorContext& context, const store::TaskRecord& record, SandboxInstance& task,
        Note note)
      : context_(context), record_(record), task_(task), note_(std::move(note)) {}

  store::CheckResult run(Request wanted);
  void cancel() const;
  const store::Result& ending() const { return ending_; }

 private:
  store::Result run_in(int directory, Request wanted);

  const SupervisorContext& context_;
  const store::TaskRecord& record_;
  SandboxInstance& task_;
  Note note_;
  store::Result ending_;
  std::unique_ptr<SandboxInstance> instance_;
};

// Where a check's files are, in the task's directory.
inline constexpr const char* kCheckDirectory = "check";

}  // namespace stockade::supervisor
