// The adapter for OpenAI's Chat Completions API, which most local servers speak too.

#include <algorithm>
#include <map>
#include <memory>

#include "base/error.h"
#include "base/json.h"
#include "base/json_fields.h"
#include "base/os/caller.h"
#include "runtime/models/adapter.h"
#include "runtime/models/reply_parts.h"
#include "runtime/sources.h"

namespace stockade::runtime {
namespace {

constexpr size_t kMostCalls = 128;

Value message_of(const Value& entry, const std::string& binding) {
  const std::string& kind = entry["kind"].text();
  if (kind == "result")
    return Object{{"role", "tool"}, {"tool_call_id", entry["id"]}, {"content", labelled(entry)}};
  if (kind != "reply") return Object{{"role", "user"}, {"content", labelled(entry)}};
  Value message = Object{{"role", "assistant"}, {"content", entry["text"]}};
  Value calls = Value::Array{};
  for (const Value& part : parts_of(entry, binding)) {
    if (part["type"].text() == "fields") {
      for (const auto& [key, value] : part["fields"].members()) message.set(key, value);
    } else if (const Value* call = part.find("call")) {
      Value sent = Object{
          {"id", (*call)["id"]},
          {"type", "function"},
          {"function", Object{{"name", (*call)["name"]}, {"arguments", arguments_of(*call)}}}};
      if (const Value* extra = part.find("extra_content")) sent.add("extra_content", *extra);
      calls.push(std::move(sent));
    }
  }
  if (!calls.items().empty()) message.add("tool_calls", std::move(calls));
  return message;
}

// A stream sends the text of one detail in pieces, and its signature last.
void add_reasoning_detail(Value::Array& details, const Value& piece) {
  const auto same = [&](const char* key) {
    return to_json(field_in(details.back(), key)) == to_json(field_in(piece, key));
  };
  if (!piece.is<Object>()) return;
  if (details.empty() || !same("type") || !same("index") || piece.find("data"))
    return details.push_back(piece);
  for (const auto& [key, value] : piece.members()) {
    if (key == "text" || key == "summary") {
      details.back().set(key, text_in(details.back(), key) + text_in(piece, key));
    } else if (!value.is_null()) {
      details.back().set(key, value);
    }
  }
}

class Chat : public OpenAiAdapter {
 public:
  using OpenAiAdapter::OpenAiAdapter;

  std::string_view version() const override { return "openai-chat 2"; }
  std::string url() const override { return base_url() + "/chat/completions"; }

  std::string name_for(const std::string& setting) const override {
    if (setting == "top_k") return {};
    return setting == "max_tokens" && agent()["is_openai_itself"].flag() ? "max_completion_tokens"
                                                                         : setting;
  }

  Value request(const Prompt& prompt) const override {
    Value messages = Value::Array{Object{{"role", "system"}, {"content", prompt.system}}};
    for (const Value& entry : prompt.context) messages.push(message_of(entry, prompt.binding));
    Value tools = Value::Array{};
    for (const Value& tool : prompt.tools)
      tools.push(Object{{"type", "function"}, {"function", tool}});
    Value body = Object{{"model", agent()["model"]}};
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

  void finish(Reply& reply) override {
    Object fields;
    for (const auto& [key, text] : reasoning_) fields.push_back({key, text});
    if (!details_.empty()) fields.push_back({"reasoning_details", details_});
    if (!extra_.is_null()) fields.push_back({"extra_content", extra_});
    if (!fields.empty()) reply.thinking.push(Object{{"type", "fields"}, {"fields", fields}});
    for (size_t index = 0; index < reply.calls.size() && !call_extras_.empty(); ++index) {
      Value mark = Object{{"type", "call"}};
      if (call_extras_.contains(index)) mark.add("extra_content", call_extras_[index]);
      reply.thinking.push(std::move(mark));
    }
  }

 private:
  void take(const Value& document, const char* key, Reply& reply) {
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
    take_reasoning(message);
    for (const Value& call : items_in(message, "tool_calls"))
      take_call(call, std::string_view(key) == "delta", reply);
    const std::string finish = text_in(choice, "finish_reason");
    if (finish == "content_filter") reply.refusal = "its content filter stopped the reply";
    reply.was_cut_short = reply.was_cut_short || finish == "length";
    reply.is_whole = reply.is_whole || !finish.empty();
  }

  // Servers other than OpenAI's have these fields, and want them back with the message.
  void take_reasoning(const Value& message) {
    for (const char* key : {"reasoning_content", "reasoning"}) {
      if (field_in(message, key).is<std::string>()) reasoning_[key] += message[key].text();
    }
    for (const Value& piece : items_in(message, "reasoning_details"))
      add_reasoning_detail(details_, piece);
    if (field_in(message, "extra_content").is<Object>()) extra_ = message["extra_content"];
  }

  // Some local servers give no ids or indexes, or give the arguments as an object.
  void take_call(const Value& piece, bool is_piece, Reply& reply) {
    const Value& function = field_in(piece, "function");
    const bool is_new = !is_piece || reply.calls.empty() || !text_in(function, "name").empty();
    const size_t index = is_piece && !field_in(piece, "index").is_null()
                             ? count_in(piece, "index")
                             : reply.calls.size() - (is_new ? 0 : 1);
    if (index >= kMostCalls) throw Error(format("it has more than {} calls", kMostCalls));
    reply.calls.resize(std::max(reply.calls.size(), index + 1));
    ToolCall& call = reply.calls[index];
    if (field_in(piece, "extra_content").is<Object>()) call_extras_[index] = piece["extra_content"];
    if (call.id.empty()) call.id = text_in(piece, "id");
    if (call.name.empty()) call.name = text_in(function, "name");
    call.arguments += field_in(function, "arguments").is<Object>() ? to_json(function["arguments"])
                                                                   : text_in(function, "arguments");
  }

  std::map<std::string, std::string> reasoning_;
  Value::Array details_;
  Value extra_;  // Gemini's thought signature is in this, or in a call's.
  std::map<size_t, Value> call_extras_;
};

}  // namespace

std::string OpenAiAdapter::base_url() const {
  std::string base =
      agent_.find("base_url") ? agent_["base_url"].text() : environment_variable("OPENAI_BASE_URL");
  while (base.ends_with('/')) base.pop_back();
  return base;
}

std::map<std::string, std::string> OpenAiAdapter::headers() const {
  const std::string key = environment_variable("OPENAI_API_KEY");
  if (key.empty()) return {};
  return {{"Authorization", "Bearer " + key}};
}

std::unique_ptr<Adapter> Adapter::for_chat(const Value& agent) {
  return std::make_unique<Chat>(agent);
}

}  // namespace stockade::runtime
