#include "runtime/chat.h"

#include "common/error.h"
#include "common/json.h"
#include "common/text.h"
#include "runtime/http.h"

namespace stockade {
namespace {

constexpr std::chrono::minutes kPatience(10);
constexpr size_t kLongestQuote = 500;

// Some local servers give no ids, or give the arguments as an object.
ToolCall parse_call(const Value& call, size_t position) {
  const Value& arguments = call["function"]["arguments"];
  return {call["id"].is_null() ? format("call_{}", position) : call["id"].text(),
          call["function"]["name"].text(),
          arguments.is<std::string>() ? arguments.text() : to_json(arguments)};
}

Reply parse_reply(const std::string& body, size_t position) {
  const Value document = parse_json(body, "the reply");
  const Value::Array& choices = document["choices"].items();
  if (choices.empty()) throw Error("it has no choices");
  const Value& message = choices[0]["message"];
  const Value& finish = choices[0]["finish_reason"];
  Reply reply{.text = message["content"].is_null() ? "" : message["content"].text(),
              .was_cut_short = !finish.is_null() && finish.text() == "length"};
  if (message["tool_calls"].is_null()) return reply;
  for (const Value& call : message["tool_calls"].items()) {
    reply.calls.push_back(parse_call(call, position++));
  }
  return reply;
}

Value as_message(const Reply& reply) {
  Value message = Object{{"role", "assistant"}, {"content", reply.text}};
  Value calls = Value::Array{};
  for (const ToolCall& call : reply.calls) {
    calls.push(Object{{"id", call.id},
                      {"type", "function"},
                      {"function", Object{{"name", call.name}, {"arguments", call.arguments}}}});
  }
  if (!reply.calls.empty()) message.add("tool_calls", std::move(calls));
  return message;
}

}  // namespace

Chat::Chat(Server server, const std::vector<Tool>& tools) : server_(std::move(server)) {
  while (server_.base_url.ends_with('/')) server_.base_url.pop_back();
  for (const Tool& tool : tools) {
    tools_.push(Object{{"type", "function"},
                       {"function", Object{{"name", tool.name},
                                           {"description", tool.description},
                                           {"parameters", tool.parameters}}}});
  }
}

void Chat::say(const char* role, const std::string& text) {
  messages_.push(Object{{"role", role}, {"content", as_utf8(text)}});
}

void Chat::answer(const ToolCall& call, const std::string& result) {
  messages_.push(Object{{"role", "tool"}, {"tool_call_id", call.id}, {"content", as_utf8(result)}});
}

Reply Chat::next() {
  const HttpReply answer =
      post({server_.base_url + "/chat/completions",
            to_json(Object{{"model", server_.model}, {"messages", messages_}, {"tools", tools_}}),
            server_.key, kPatience});
  const std::string quote = answer.body.substr(0, kLongestQuote);
  if (answer.status != 200) {
    throw Error(format("the model server answered {}: {}", answer.status, quote),
                "check --model, and that --base-url ends in /v1");
  }
  try {
    Reply reply = parse_reply(answer.body, messages_.items().size());
    messages_.push(as_message(reply));
    return reply;
  } catch (const Error& error) {
    throw Error(format("the reply is not a chat completion ({}): {}", error.what(), quote),
                "point --base-url at a server that speaks OpenAI's API");
  }
}

}  // namespace stockade
