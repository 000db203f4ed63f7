#include "gateway/models/provider_work.h"

#include <algorithm>
#include <vector>

#include "base/json_fields.h"
#include "base/text.h"

namespace stockade::gateway {
namespace {

// These keys start work that the request does not bound, or that no reply reports.
constexpr std::string_view kUnboundedKeys =
    "background web_search_options audio mcp_servers container fallbacks thread resumption";
// Tools that the client runs. Anthropic's have a date after these names.
constexpr std::string_view kClientTools =
    "function custom namespace local_shell apply_patch computer computer_use_preview bash "
    "text_editor memory wait";
constexpr uint64_t kMostToolUses = 1000;
// Anthropic pauses a turn after this many rounds. A use past max_uses fails, and is a round too.
constexpr uint64_t kRoundsOfTurn = 10;

bool is_client_tool(const Value& tool) {
  const std::string type = text_in(tool, "type");
  if (type == "tool_search") return text_in(tool, "execution") == "client";
  if (type == "shell")
    return is_among(text_in(field_in(tool, "environment"), "type"), "local") ||
           field_in(tool, "environment").is_null();
  return type.empty() || is_among(type.substr(0, type.find("_20")), kClientTools);
}

bool is_switched_on(const Value& value) {
  return !value.is_null() && (!value.is<bool>() || value.flag()) &&
         (!value.is<Value::Array>() || !value.items().empty());
}

bool asks_for_compaction(const Value& request) {
  const Value& managed = request["context_management"];
  return is_switched_on(request["compaction"]) ||
         std::ranges::any_of(
             managed.is<Value::Array>() ? managed.items() : items_in(managed, "edits"),
             [](const Value& edit) { return text_in(edit, "type").starts_with("compact"); });
}

// A conversation can declare tools too.
void find_tools(const Value& part, std::vector<const Value*>& tools) {
  if (part.is<Value::Array>()) {
    for (const Value& item : part.items()) find_tools(item, tools);
  }
  if (!part.is<Object>() || text_in(part, "type") == "tool_use") return;
  for (const Value& tool : items_in(part, "tools")) tools.push_back(&tool);
  if (const Value* tool = part.find("definition")) tools.push_back(tool);
  for (const char* key :
       {"messages", "input", "system", "content", "tool", "tools", "tool_changes"}) {
    if (const Value* inner = part.find(key)) find_tools(*inner, tools);
  }
}

}  // namespace

ProviderWork ProviderWork::of(const Value& request, policies::Operation operation) {
  ProviderWork work;
  for (const auto& [key, value] : request.members()) {
    if (is_among(key, kUnboundedKeys) && is_switched_on(value)) work.unbounded = key;
  }
  if (text_in(request, "model").find("-search-") != std::string::npos)
    work.unbounded = "a model that searches the web";
  const bool is_anthropic = operation == policies::Operation::kMessages;
  std::vector<const Value*> tools;
  find_tools(request, tools);
  for (const Value* declared : tools) {
    const Value& tool = *declared;
    if (is_client_tool(tool)) continue;
    const std::string type = text_in(tool, "type");
    const std::string name = "the provider's own tool " + type.substr(0, 100);
    const uint64_t uses =
        is_anthropic ? count_in(tool, "max_uses") : count_in(request, "max_tool_calls");
    const bool can_be_bounded =
        type.starts_with("web_search") || type.starts_with("web_fetch") || type == "file_search";
    if (!can_be_bounded || uses == 0 || uses > kMostToolUses) {
      work.unbounded = name;
      if (can_be_bounded) work.cure = is_anthropic ? "give it max_uses" : "set max_tool_calls";
      continue;
    }
    work.adds_input = name;
    work.rounds = is_anthropic ? std::max(work.rounds + uses, kRoundsOfTurn) : uses + 1;
    if (type.starts_with("web_search")) work.web_searches += uses;
    if (type == "file_search") work.file_searches += uses;
  }
  if (asks_for_compaction(request)) work.rounds *= 2;
  return work;
}

}  // namespace stockade::gateway
