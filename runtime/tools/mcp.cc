// Tools of Model Context Protocol servers: programs in the task, or hosts behind the gateway.

#include <algorithm>
#include <chrono>
#include <memory>
#include <mutex>

#include "base/error.h"
#include "base/json.h"
#include "base/json_fields.h"
#include "base/text.h"
#include "runtime/tools/mcp_transport.h"
#include "runtime/tools/tool.h"

namespace stockade::runtime {
namespace {

using std::chrono::milliseconds;

constexpr const char* kProtocol = "2025-11-25";
constexpr size_t kMostTools = 512;

class Server {
 public:
  Server(const Value& definition, milliseconds timeout)
      : timeout_(timeout),
        source_(definition["url"].is_null() ? Source::kTool : Source::kWeb),
        transport_(McpTransport::to(definition)) {}

  Value::Array list() {
    Value::Array all;
    Object page;
    for (size_t pages = 0; pages <= kMostTools && all.size() <= kMostTools; ++pages) {
      const Value listed = result_of(call("tools/list", page));
      for (const Value& tool : items_in(listed, "tools")) all.push_back(tool);
      if (text_in(listed, "nextCursor").empty()) return all;
      page = {{"cursor", listed["nextCursor"]}};
    }
    throw Error(format("it has more than {} tools", kMostTools));
  }

  ToolResult use(const std::string& tool, const Value& arguments, const std::string& key) {
    using Outcome = ToolResult::Outcome;
    Value answer;
    try {
      answer = call("tools/call", {{"name", tool},
                                   {"arguments", arguments},
                                   {"_meta", Object{{"stockade/idempotency-key", key}}}});
    } catch (const Error& error) {
      return {format("error: the server: {}", error.what()), source_,
              error.code() == ECONNREFUSED ? Outcome::kNotDone : Outcome::kUnknown};
    }
    if (!field_in(answer, "error").is_null())
      return {"error: " + text_in(answer["error"], "message"), source_, Outcome::kNotDone};
    const Value& result = field_in(answer, "result");
    Words parts;
    for (const Value& part : items_in(result, "content")) {
      const std::string text = text_in(part, "text") + text_in(field_in(part, "resource"), "text") +
                               text_in(part, "uri");
      parts.push_back(text.empty() ? format("[{}]", text_in(part, "type")) : text);
    }
    if (parts.empty()) parts.push_back(to_json(field_in(result, "structuredContent")));
    return {join(parts, "\n"), source_,
            to_json(field_in(result, "isError")) == "true" ? Outcome::kNotDone : Outcome::kDone};
  }

 private:
  Value call(const char* method, const Object& arguments) {
    const std::scoped_lock lock(mutex_);
    for (bool may_retry = true;; may_retry = false) {
      try {
        if (!has_session_) begin_session();
        return ask(method, arguments);
      } catch (const McpSessionEnded&) {
        has_session_ = false;
        if (!may_retry) throw;
      }
    }
  }

  void begin_session() {
    const Value initialized = result_of(
        ask("initialize",
            {{"protocolVersion", kProtocol},
             {"capabilities", Object{}},
             {"clientInfo", Object{{"name", "stockade"}, {"version", STOCKADE_VERSION}}}}));
    transport_->version = text_in(initialized, "protocolVersion");
    transport_->exchange(Object{{"jsonrpc", "2.0"}, {"method", "notifications/initialized"}},
                         timeout_);
    has_session_ = true;
  }

  Value ask(const char* method, const Object& arguments) {
    try {
      Value answer = transport_->exchange(
          Object{{"jsonrpc", "2.0"}, {"id", ++calls_}, {"method", method}, {"params", arguments}},
          timeout_);
      if (answer.is_null()) throw Error("it gave no answer");
      return answer;
    } catch (const Error& error) {
      if (error.code() == ETIMEDOUT && has_session_) cancel_last();
      throw;
    }
  }

  void cancel_last() {
    try {
      transport_->exchange(Object{{"jsonrpc", "2.0"},
                                  {"method", "notifications/cancelled"},
                                  {"params", Object{{"requestId", calls_}}}},
                           std::chrono::seconds(1));
    } catch (const McpSessionEnded&) {
      has_session_ = false;
    } catch (const Error&) {
      return;  // The timeout is the error to report.
    }
  }

  static Value result_of(const Value& answer) {
    if (!field_in(answer, "error").is_null()) throw Error(text_in(answer["error"], "message"));
    return field_in(answer, "result");
  }

  milliseconds timeout_;
  Source source_;
  std::mutex mutex_;
  std::unique_ptr<McpTransport> transport_;
  bool has_session_ = false;
  int64_t calls_ = 0;
};

void add_server(Tools& tools, const std::string& name, const Value& definition,
                const ToolContext& context) {
  const auto server = std::make_shared<Server>(
      definition, std::max<milliseconds>(context.timeout(), std::chrono::seconds(10)));
  const Words chosen = definition["tools"].texts();
  Words missing = chosen;
  for (const Value& listed : server->list()) {
    const std::string own_name = text_in(listed, "name");
    if (!chosen.empty() && std::erase(missing, own_name) == 0) continue;
    std::string shown = format("{}__{}", name, own_name).substr(0, 64);
    std::ranges::replace_if(
        shown, [](unsigned char c) { return !std::isalnum(c) && c != '-'; }, '_');
    const bool only_reads =
        to_json(field_in(field_in(listed, "annotations"), "readOnlyHint")) == "true";
    tools.push_back(
        {shown, text_in(listed, "description"),
         field_in(listed, "inputSchema").is<Object>() ? listed["inputSchema"] : parameters({}),
         [server, own_name](const Value& arguments, const std::string& key) {
           return server->use(own_name, arguments, key);
         },
         !only_reads, !definition["url"].is_null(), true});
  }
  if (!missing.empty())
    throw Error("it has no tool " + join(missing, ", "), "correct its tools in agent.toml");
}

}  // namespace

void add_mcp_tools(Tools& tools, const ToolContext& context) {
  for (const auto& [name, definition] : context.agent["mcp"].members()) {
    if (context.replays && !definition["url"].is_null()) continue;
    try {
      add_server(tools, name, definition, context);
    } catch (const Error& error) {
      throw error.at("the MCP server " + name);
    }
  }
}

}  // namespace stockade::runtime
