#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/value.h"
#include "runtime/conversation.h"
#include "runtime/guards.h"
#include "runtime/subprocess.h"

namespace stockade::runtime {

// What one call of a tool gives back. The model is shown `text`.
struct ToolResult {
  // Whether the call took effect. kUnknown is for a call that was cut short.
  enum class Outcome : uint8_t { kDone, kNotDone, kUnknown };

  std::string text;
  Source source = Source::kTool;
  Outcome outcome = Outcome::kDone;
  Object versions;  // A digest of each file that the model has now seen, by path.
  Words jobs;       // The background jobs that the call started.

  static ToolResult of(const ProcessResult& ended);
};

// Something that the model may call.
struct Tool {
  // `key` is the idempotency key: it stays the same for the same call until that call succeeds. An
  // exception is shown to the model as a failed call.
  using Run = std::function<ToolResult(const Value& arguments, const std::string& key)>;

  std::string name;
  std::string description;
  Value parameters;  // A JSON Schema.
  Run run;
  bool is_effectful = true;  // Calls with no effect may run concurrently.
  // The tool acts outside the task, so a replay takes its result from the record.
  bool is_external = false;
  bool checks_own_arguments = false;
};

using Tools = std::vector<Tool>;

// The state that the tools share, which must outlive them.
struct ToolContext {
  const Value& agent;
  const Conversation& conversation;
  const Guards& guards;
  SupervisorClient& supervisor;
  std::string task_id;
  bool replays = false;

  // Whether the harness enables this built-in tool.
  bool has(std::string_view tool) const;
  std::chrono::milliseconds timeout() const {
    return std::chrono::milliseconds(agent["tool_time"].integer());
  }
  // Returns the arguments that run a model's command: a shell, or with shell_allow the command's
  // own words. Throws if shell_allow does not cover the command.
  Words words_for(const std::string& command) const;
};

// parameters() returns the JSON Schema of an object. A name that ends in "?" is optional.
struct Parameter {
  std::string_view name;
  const char* type;
  const char* description;
};
Value parameters(std::initializer_list<Parameter> list);

// Returns `text` with each {NAME} replaced by the argument of that name, if there is one.
std::string with_arguments(const std::string& text, const Value& arguments);

// Each adds the tools of its kind that the harness enables.
void add_shell_tool(Tools& tools, const ToolContext& context);
void add_file_tools(Tools& tools, const ToolContext& context);
void add_web_tool(Tools& tools, const ToolContext& context);
void add_job_tools(Tools& tools, const ToolContext& context);
void add_harness_tools(Tools& tools, const ToolContext& context);
void add_mcp_tools(Tools& tools, const ToolContext& context);

// Makes each external tool return what earlier tasks recorded for the same call, and do nothing.
void answer_from_record(Tools& tools, const Value& recalled);

}  // namespace stockade::runtime
