// The adapter for OpenAI's Responses API. Nothing is stored there, so each request holds the whole
// conversation, with the reasoning encrypted.

#include <memory>
#include <utility>

#include "base/error.h"
#include "base/json.h"
#include "base/json_fields.h"
#include "base/text.h"
#include "runtime/models/adapter.h"
#include "runtime/models/reply_parts.h"
#include "runtime/sources.h"

namespace stockade::runtime {
namespace {

Value item_of(const Value& part) {
  if (part["type"].text() == "text") {
    Value message = Object{{"type", "message"}, {"role", "assistant"}, {"content", part["text"]}};
    if (!part["phase"].is_null()) message.add("phase", part["phase"]);
    return message;
  }
  if (part["type"].text() != "call") return part;
  const Value& call = part["call"];
  return Object{{"type", "function_call"},
                {"call_id", call["id"]},
                {"name", call["name"]},
                {"arguments", arguments_of(call)}};
}

Value input_of(const Prompt& prompt) {
  Value input = Value::Array{};
  for (const Value& entry : prompt.context) {
    const std::string& kind = entry["kind"].text();
    if (kind == "result") {
      input.push(Object{
          {"type", "function_call_output"}, {"call_id", entry["id"]}, {"output", labelled(entry)}});
    } else if (kind != "reply") {
      input.push(Object{{"role", "user"}, {"content", labelled(entry)}});
    } else {
      Value::Array parts = parts_of(entry, prompt.binding);
      // The API refuses reasoning without the item that followed it.
      while (!parts.empty() && parts.back()["type"].text() == "reasoning") parts.pop_back();
      for (const Value& part : parts) input.push(item_of(part));
    }
  }
  return input;
}

class Responses : public OpenAiAdapter {
 public:
  using OpenAiAdapter::OpenAiAdapter;

  std::string_view version() const override { return "openai-responses 1"; }
  std::string url() const override { return base_url() + "/responses"; }

  std::string name_for(const std::string& setting) const override {
    if (is_among(setting, "top_k seed stop")) return {};
    if (setting == "max_tokens") return "max_output_tokens";
    return setting == "reasoning_effort" ? "reasoning.effort" : setting;
  }

  Value request(const Prompt& prompt) const override {
    Value body =
        Object{{"model", agent()["model"]}, {"instructions", prompt.system}, {"store", false}};
    body.add("input", input_of(prompt));
    Value tools = Value::Array{};
    for (Value tool : prompt.tools) {
      tool.add("type", "function");
      tool.add("strict", false);  // Otherwise the API makes every optional argument required.
      tools.push(std::move(tool));
    }
    if (!prompt.tools.empty()) body.add("tools", std::move(tools));
    for (const auto& [setting, value] : prompt.settings.members()) {
      if (setting == "reasoning_effort") {
        body.add("reasoning", Object{{"effort", value}});
      } else if (setting != "parallel_tool_calls" || !prompt.tools.empty()) {
        body.add(name_for(setting), value);
      }
    }
    return body;
  }

  void take_document(const Value& document, Reply& reply) override {
    if (!field_in(document, "output").is<Value::Array>()) throw Error("it is not a response");
    for (const Value& item : document["output"].items()) take_item(item, reply);
    take_end(document, reply);
  }

  void take_event(const Value& event, Reply& reply) override {
    const std::string type = text_in(event, "type");
    if (type == "error") throw Error("the stream ended with " + to_json(event));
    if (type == "response.output_item.done") take_item(field_in(event, "item"), reply);
    if (is_among(type, "response.completed response.incomplete response.failed"))
      take_end(field_in(event, "response"), reply);
  }

 private:
  static void take_item(const Value& item, Reply& reply) {
    const std::string type = text_in(item, "type");
    // With nothing stored, the API cannot find reasoning by its id alone.
    if (type == "reasoning" &&
        (!text_in(item, "encrypted_content").empty() || !items_in(item, "content").empty())) {
      Object kept = item.members();
      std::erase_if(kept, [](const Value::Member& member) { return member.key == "status"; });
      reply.thinking.push(std::move(kept));
    } else if (type == "function_call") {
      reply.calls.push_back(
          {text_in(item, "call_id"), text_in(item, "name"), text_in(item, "arguments")});
      reply.thinking.push(Object{{"type", "call"}});
    } else if (type == "message") {
      std::string text;
      for (const Value& part : items_in(item, "content")) {
        text += text_in(part, "text");
        reply.refusal += text_in(part, "refusal");
      }
      reply.text += text;
      reply.thinking.push(
          Object{{"type", "text"}, {"size", text.size()}, {"phase", item["phase"]}});
    }
  }

  static void take_end(const Value& response, Reply& reply) {
    if (text_in(response, "status") == "failed")
      throw Error("the response failed with " + to_json(field_in(response, "error")));
    reply.revision = text_in(response, "model");
    const Value& usage = field_in(response, "usage");
    reply.context_tokens = count_in(usage, "input_tokens") + count_in(usage, "output_tokens");
    if (text_in(field_in(response, "incomplete_details"), "reason") == "content_filter")
      reply.refusal = "its content filter stopped the reply";
    reply.was_cut_short = text_in(response, "status") == "incomplete";
    reply.is_whole = true;
  }
};

}  // namespace

std::unique_ptr<Adapter> Adapter::for_responses(const Value& agent) {
  return std::make_unique<Responses>(agent);
}

}  // namespace stockade::runtime
