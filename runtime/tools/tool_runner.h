#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/value.h"
#include "policies/harness/schema.h"
#include "runtime/replay.h"
#include "runtime/tools/long_results.h"

namespace stockade::runtime {

// Runs the model's tool calls. Each call goes through hooks, its schema, guardrails and the
// operator's approval, and its result is recorded in the conversation.
class ToolRunner {
 public:
  ToolRunner(const ToolContext& context, Conversation& conversation, const Replay* replay);

  // The tools as the model is told of them.
  Value::Array offered() const;
  // Runs the calls in order. Neighbouring calls that have no effect run concurrently.
  void run_calls(const Value::Array& calls);
  // Gives a result to each call that an earlier run left without one, and does not run it again.
  void record_interrupted(const std::vector<Value>& calls);

 private:
  // A call that the model has made, until its result is recorded.
  struct PendingCall {
    std::string id;
    std::string name;
    const Tool* tool = nullptr;
    Value arguments;
    std::string key;
    std::optional<ToolResult> result;
  };

  const Tool* find(const std::string& name) const;
  PendingCall prepare(const Value& call);
  Value admit(const Tool& tool, Value arguments);
  void begin(PendingCall& pending);
  static void perform(PendingCall& pending);
  void finish(PendingCall& pending);
  void record(const std::string& id, const std::string& tool, const ToolResult& result);
  Tool playbook(const std::string& name, const Value& definition);

  const ToolContext& context_;
  Conversation& conversation_;
  const Replay* replay_;
  LongResults long_results_;
  Tools tools_;
  std::map<std::string, policies::Schema> schemas_;
};

}  // namespace stockade::runtime
