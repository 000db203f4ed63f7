// The adapter for Anthropic's Messages API.

#include <deque>
#include <map>
#include <memory>
#include <utility>

#include "base/error.h"
#include "base/json.h"
#include "base/json_fields.h"
#include "base/os/caller.h"
#include "base/text.h"
#include "runtime/models/adapter.h"
#include "runtime/models/reply_parts.h"
#include "runtime/sources.h"

namespace stockade::runtime {
namespace {

Value::Array blocks_of(const Value& entry, const std::string& binding) {
  const std::string& kind = entry["kind"].text();
  if (kind == "result")
    return {Object{{"type", "tool_result"},
                   {"tool_use_id", entry["id"]},
                   {"content", labelled(entry)},
                   {"is_error", entry["outcome"].text() != "done"}}};
  if (kind != "reply") return {Object{{"type", "text"}, {"text", labelled(entry)}}};
  Value::Array blocks = parts_of(entry, binding);
  for (Value& block : blocks) {
    if (block["type"].text() == "text") {
      block = Object{{"type", "text"}, {"text", block["text"]}};
    } else if (const Value* call = block.find("call")) {
      block = Object{{"type", "tool_use"},
                     {"id", (*call)["id"]},
                     {"name", (*call)["name"]},
                     {"input", parse_json(arguments_of(*call), "arguments")}};
    }
  }
  return blocks;
}

// The API wants roles to alternate, so all the entries between two replies make one message. The
// last block marks the prefix to cache.
Value messages_of(const std::deque<Value>& context, const std::string& binding) {
  Value messages = Value::Array{};
  Value::Array blocks;
  for (auto entry = context.begin(); entry != context.end(); ++entry) {
    const auto is_reply = [](const Value& one) { return one["kind"].text() == "reply"; };
    for (Value& block : blocks_of(*entry, binding)) blocks.push_back(std::move(block));
    const bool is_last = entry + 1 == context.end();
    if (blocks.empty() || (!is_last && is_reply(entry[1]) == is_reply(*entry))) continue;
    if (is_last) blocks.back().add("cache_control", Object{{"type", "ephemeral"}});
    Value message = Object{{"role", is_reply(*entry) ? "assistant" : "user"}};
    message.add("content", std::exchange(blocks, {}));
    messages.push(std::move(message));
  }
  return messages;
}

class Anthropic : public Adapter {
 public:
  explicit Anthropic(const Value& agent) : agent_(agent) {}

  std::string_view version() const override { return "anthropic-messages 2"; }
  std::string url() const override {
    return environment_variable("ANTHROPIC_BASE_URL") + "/v1/messages";
  }
  std::map<std::string, std::string> headers() const override {
    return {{"X-Api-Key", environment_variable("ANTHROPIC_API_KEY")},
            {"Anthropic-Version", "2023-06-01"}};
  }

  std::string name_for(const std::string& setting) const override {
    if (setting == "seed") return {};
    return setting == "stop"                  ? "stop_sequences"
           : setting == "reasoning_effort"    ? "output_config"
           : setting == "parallel_tool_calls" ? "tool_choice"
                                              : setting;
  }

  bool binds_reasoning_to_prompt() const override { return true; }

  Value request(const Prompt& prompt) const override {
    Value body = Object{{"model", agent_["model"]},
                        {"system", prompt.system},
                        {"max_tokens", agent_["longest_reply"]}};
    body.add("messages", messages_of(prompt.context, prompt.binding));
    Value tools = Value::Array{};
    for (const Value& tool : prompt.tools)
      tools.push(Object{{"name", tool["name"]},
                        {"description", tool["description"]},
                        {"input_schema", tool["parameters"]}});
    if (!prompt.tools.empty()) body.add("tools", std::move(tools));
    for (const auto& [setting, value] : prompt.settings.members()) {
      if (setting == "reasoning_effort") {
        body.add("output_config", Object{{"effort", value}});
      } else if (setting != "parallel_tool_calls") {
        body.set(name_for(setting), value);
      } else if (!prompt.tools.empty()) {
        body.add("tool_choice",
                 Object{{"type", "auto"}, {"disable_parallel_tool_use", !value.flag()}});
      }
    }
    return body;
  }

  void take_document(const Value& document, Reply& reply) override {
    if (!field_in(document, "content").is<Value::Array>()) throw Error("it is not a message");
    take_start(document, reply);
    for (const Value& block : document["content"].items()) take_block(block, reply);
    take_stop(document, reply);
  }

  void take_event(const Value& event, Reply& reply) override {
    const std::string type = text_in(event, "type");
    if (type == "message_start") take_start(field_in(event, "message"), reply);
    if (type == "content_block_start") block_ = field_in(event, "content_block");
    if (type == "content_block_delta") take_delta(field_in(event, "delta"));
    if (type == "content_block_stop") take_block(std::exchange(block_, {}), reply);
    if (type == "message_delta") take_stop(field_in(event, "delta"), reply);
    if (type == "message_delta")
      reply.context_tokens += count_in(field_in(event, "usage"), "output_tokens");
    if (type == "message_stop") reply.is_whole = true;
  }

 private:
  static void take_start(const Value& message, Reply& reply) {
    reply.revision = text_in(message, "model");
    for (const char* kind : {"input_tokens", "cache_read_input_tokens",
                             "cache_creation_input_tokens", "output_tokens"})
      reply.context_tokens += count_in(field_in(message, "usage"), kind);
  }

  void take_delta(const Value& delta) {
    for (const char* key : {"text", "partial_json", "thinking", "signature"}) {
      if (field_in(delta, key).is<std::string>())
        block_.set(key, text_in(block_, key) + delta[key].text());
    }
  }

  static void take_block(const Value& block, Reply& reply) {
    const std::string type = text_in(block, "type");
    if (type == "text") {
      reply.text += text_in(block, "text");
      reply.thinking.push(Object{{"type", "text"}, {"size", text_in(block, "text").size()}});
    }
    if (is_among(type, "thinking redacted_thinking")) reply.thinking.push(block);
    if (type != "tool_use") return;
    reply.thinking.push(Object{{"type", "call"}});
    const std::string streamed = text_in(block, "partial_json");
    reply.calls.push_back({text_in(block, "id"), text_in(block, "name"),
                           streamed.empty() ? to_json(block["input"]) : streamed});
  }

  static void take_stop(const Value& part, Reply& reply) {
    const std::string reason = text_in(part, "stop_reason");
    if (reason == "refusal") reply.refusal = reply.text.empty() ? "it gave no reason" : reply.text;
    reply.was_cut_short = is_among(reason, "max_tokens model_context_window_exceeded");
  }

  const Value& agent_;
  Value block_;  // The content block that is being streamed.
};

}  // namespace

std::unique_ptr<Adapter> Adapter::for_anthropic(const Value& agent) {
  return std::make_unique<Anthropic>(agent);
}

}  // namespace stockade::runtime
