#pragma once

#include "supervisor/harness/loop_link.h"
#include "supervisor/verifier.h"

namespace stockade::supervisor {

// Has a harness answer, and answer again, until its checks pass or its retries run out.
class Attempts {
 public:
  // `link` is null unless it is the built-in loop's. `tell` reaches a caller who is watching.
  Attempts(const store::TaskRecord& record, TaskState& state, SandboxInstance& task,
           Verifier& verifier, LoopLink* link, std::function<void(const std::string&)> tell);

  // Before the first program runs.
  void begin(int root);
  std::vector<std::string> variables() const;  // That a command gets for this attempt.
  void count_model_call();
  // Returns when the task rests for good, or has ended some other way.
  void run();
  // Adds the last answer and its checks. False if there is no verdict to give.
  bool report(store::Result& result) const;

 private:
  std::string take_output();
  std::string take_output_file(int file) const;
  off_t printed() const;

  const store::TaskRecord& record_;
  TaskState& state_;
  SandboxInstance& task_;
  Verifier& verifier_;
  LoopLink* link_;
  std::function<void(const std::string&)> tell_;
  store::Result last_;
  off_t printed_before_ = 0;
  bool has_printed_output_ = false;
  int64_t model_calls_ = 0;
  bool is_final_ = false;
};

}  // namespace stockade::supervisor
