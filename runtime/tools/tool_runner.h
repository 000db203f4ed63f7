#pragma once

#include <optional>

#include "policies/harness/schema.h"
#include "runtime/replay.h"
#include "runtime/tools/long_results.h"

namespace stockade::runtime {

// Takes a model's calls from their arguments to their recorded results.
class Toolbox {
 public:
  Toolbox(const ToolContext& shop, Conversation& conversation, const Replay* replay);

  Value::Array offered() const;
  // In order, but for calls with no effect, which run side by side.
  void carry_out(const Value::Array& calls);
  // For calls that an earlier run left without a result.
  void account_for(const std::vector<Value>& calls);

 private:
  struct Job {
    std::string id;
    std::string name;
    const Tool* tool = nullptr;
    Value arguments;
    std::string key;
    std::optional<ToolResult> result;
  };

  const Tool* find(const std::string& name) const;
  Job prepare(const Value& call);
  Value admit(const Tool& tool, Value arguments);
  void begin(Job& job);
  static void perform(Job& job);
  void finish(Job& job);
  void record(const std::string& id, const std::string& tool, const ToolResult& result);
  Tool playbook(const std::string& name, const Value& definition);

  const ToolContext& shop_;
  Conversation& conversation_;
  const Replay* replay_;
  Handles handles_;
  Tools tools_;
  std::map<std::string, policies::Schema> schemas_;
};

}  // namespace stockade::runtime
