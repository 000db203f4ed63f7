#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "runtime/conversation.h"
#include "runtime/guards.h"
#include "runtime/subprocess.h"

namespace stockade::runtime {

struct ToolResult {
  enum class Outcome : uint8_t { kDone, kNotDone, kUnknown };

  std::string text;
  Source source = Source::kTool;
  Outcome outcome = Outcome::kDone;
  Object versions;  // Of the files that the model has now seen, by path.
  Words jobs;       // That it started.

  static ToolResult of(const Ending& ending);
};

struct Tool {
  // `key` is the same each time that a call is tried, until it has been done. A throw is a failure.
  using Run = std::function<ToolResult(const Value& arguments, const std::string& key)>;

  std::string name;
  std::string description;
  Value parameters;  // A JSON Schema.
  Run run;
  bool is_effectful = true;  // Others may run side by side.
  bool reaches_out = false;  // A replay takes its result from the record.
  bool checks_own_arguments = false;
};

using Tools = std::vector<Tool>;

// What tools are made from.
struct ToolContext {
  const Value& agent;
  const Conversation& conversation;
  const Guards& guards;
  Link& link;
  std::string task_id;
  bool replays = false;

  bool has(std::string_view tool) const;
  std::chrono::milliseconds patience() const {
    return std::chrono::milliseconds(agent["tool_time"].integer());
  }
  // What runs a model's command: the shell, or the words themselves if there is an allow-list.
  Words words_for(const std::string& command) const;
};

// A schema of named values. A name that ends in "?" is optional.
struct Parameter {
  std::string_view name;
  const char* type;
  const char* description;
};
Value parameters(std::initializer_list<Parameter> list);

// `text`, with each {NAME} that the arguments have replaced by its value.
std::string filled(const std::string& text, const Value& arguments);

void add_shell_tool(Tools& tools, const ToolContext& shop);
void add_file_tools(Tools& tools, const ToolContext& shop);
void add_web_tool(Tools& tools, const ToolContext& shop);
void add_job_tools(Tools& tools, const ToolContext& shop);
void add_own_tools(Tools& tools, const ToolContext& shop);
void add_mcp_tools(Tools& tools, const ToolContext& shop);

// Has each tool that reaches outside give what earlier tasks recorded, and do nothing.
void answer_from_record(Tools& tools, const Value& recalled);

}  // namespace stockade::runtime
