// The adapter for OpenAI's Chat Completions API, which most local servers speak too.

#include <map>
#include <memory>

#include "base/error.h"
#include "base/json.h"
#include "base/json_fields.h"
#include "base/os/caller.h"
#include "runtime/models/adapter.h"
#include "runtime/sources.h"

namespace stockade::runtime {
namespace {

constexpr size_t kMostCalls = 128;

Value message_of(const Value& entry) {
  const std::string& kind = entry["kind"].text();
  if (kind == "result")
    return Object{{"role", "tool"}, {"tool_call_id", entry["id"]}, {"content", labelled(entry)}};
  if (kind != "reply") return Object{{"role", "user"}, {"content", labelled(entry)}};
  Value message = Object{{"role", "assistant"}, {"content", entry["text"]}};
  Value calls = Value::Array{};
  for (const Value& call : entry["calls"].items()) {
    // Some servers parse the arguments again, and refuse the conversation over a broken one.
    const Value arguments = call["is_json"].flag() ? call["arguments"] : "{}";
    calls.push(Object{{"id", call["id"]},
                      {"type", "function"},
                      {"function", Object{{"name", call["name"]}, {"arguments", arguments}}}});
  }
  if (!calls.items().empty()) message.add("tool_calls", std::move(calls));
  return message;
}

class OpenAi : public Adapter {
 public:
  explicit OpenAi(const Value& agent) : agent_(agent) {}

  std::string_view version() const override { return "openai-chat 1"; }

  std::string url() const override {
    std::string base = agent_.find("base_url") ? agent_["base_url"].text()
                                               : environment_variable("OPENAI_BASE_URL");
    while (base.ends_with('/')) base.pop_back();
    return base + "/chat/completions";
  }

  std::map<std::string, std::string> headers() const override {
    const std::string key = environment_variable("OPENAI_API_KEY");
    if (key.empty()) return {};
    return {{"Authorization", "Bearer " + key}};
  }

  std::string name_for(const std::string& setting) const override {
    if (setting == "top_k") return {};
    return setting == "max_tokens" && agent_["is_openai_itself"].flag() ? "max_completion_tokens"
                                                                        : setting;
  }

  Value request(const Prompt& prompt) const override {
    Value messages = Value::Array{Object{{"role", "system"}, {"content", prompt.system}}};
    for (const Value& entry : prompt.context) messages.push(message_of(entry));
    Value tools = Value::Array{};
    for (const Value& tool : prompt.tools)
      tools.push(Object{{"type", "function"}, {"function", tool}});
    Value body = Object{{"model", agent_["model"]}};
    body.add("messages", std::move(messages));
    if (!prompt.tools.empty()) body.add("tools", std::move(tools));
    for (const auto& [setting, value] : prompt.settings.members()) {
      if (setting != "parallel_tool_calls" || !prompt.tools.empty())
        body.add(name_for(setting), value);
    }
    if (!body["stream"].is_null()) body.add("stream_options", Object{{"include_usage", true}});
    return body;
  }

  void take_document(const Value& document, Reply& reply) override {
    if (!field_in(document, "choices").is<Value::Array>())
      throw Error("it is not a chat completion");
    take(document, "message", reply);
  }

  void take_event(const Value& event, Reply& reply) override { take(event, "delta", reply); }

 private:
  static void take(const Value& document, const char* key, Reply& reply) {
    if (reply.revision.empty()) reply.revision = text_in(document, "model");
    const Value& usage = field_in(document, "usage");
    if (!usage.is_null())
      reply.context_tokens =
          count_in(usage, "prompt_tokens") + count_in(usage, "completion_tokens");
    if (items_in(document, "choices").empty()) return;
    const Value& choice = items_in(document, "choices")[0];
    const Value& message = field_in(choice, key);
    reply.text += text_in(message, "content");
    reply.refusal += text_in(message, "refusal");
    for (const Value& call : items_in(message, "tool_calls"))
      take_call(call, std::string_view(key) == "delta", reply);
    const std::string finish = text_in(choice, "finish_reason");
    if (finish == "content_filter") reply.refusal = "its content filter stopped the reply";
    reply.was_cut_short = reply.was_cut_short || finish == "length";
    reply.is_whole = reply.is_whole || !finish.empty();
  }

  // Some local servers give no ids or indexes, or give the arguments as an object.
  static void take_call(const Value& piece, bool is_piece, Reply& reply) {
    const Value& function = field_in(piece, "function");
    const bool is_new = !is_piece || reply.calls.empty() || !text_in(function, "name").empty();
    const size_t index = is_piece && !field_in(piece, "index").is_null()
                             ? count_in(piece, "index")
                             : reply.calls.size() - (is_new ? 0 : 1);
    if (index >= kMostCalls) throw Error(format("it has more than {} calls", kMostCalls));
    reply.calls.resize(std::max(reply.calls.size(), index + 1));
    ToolCall& call = reply.calls[index];
    if (call.id.empty()) call.id = text_in(piece, "id");
    if (call.name.empty()) call.name = text_in(function, "name");
    call.arguments += field_in(function, "arguments").is<Object>() ? to_json(function["arguments"])
                                                                   : text_in(function, "arguments");
  }

  const Value& agent_;
};

}  // namespace

std::unique_ptr<Adapter> Adapter::for_openai(const Value& agent) {
  return std::make_unique<OpenAi>(agent);
}

}  // namespace stockade::runtime
