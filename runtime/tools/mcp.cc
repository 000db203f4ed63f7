// Tools of Model Context Protocol servers: programs in the task, or hosts behind the gateway.

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <map>
#include <memory>
#include <mutex>

#include "base/error.h"
#include "base/http/events.h"
#include "base/json.h"
#include "base/json_fields.h"
#include "base/os/caller.h"
#include "base/os/wait.h"
#include "base/text.h"
#include "runtime/http_client.h"
#include "runtime/tools/tool.h"

namespace stockade::runtime {
namespace {

using std::chrono::milliseconds;
using Clock = std::chrono::steady_clock;

constexpr const char* kProtocol = "2025-11-25";
constexpr size_t kLongestMessage = 8 << 20;
constexpr size_t kMostTools = 512;

bool answers(const Value& message, const Value& request) {
  return field_in(message, "method").is_null() &&
         to_json(field_in(message, "id")) == to_json(request["id"]);
}

class Transport {
 public:
  virtual ~Transport() = default;
  // Returns the answer, if the message has an id.
  virtual Value exchange(const Value& message, milliseconds timeout) = 0;
  std::string version;
};

class Stdio : public Transport {
 public:
  explicit Stdio(const Words& command) {
    auto [ours, theirs] = make_socket_pair();
    process_ = std::make_unique<Process>(
        spawn({.words = command, .inherits_stderr = true}, theirs.get(), theirs.get()));
    socket_ = std::move(ours);
  }

  Value exchange(const Value& message, milliseconds timeout) override {
    const Clock::time_point deadline = Clock::now() + timeout;
    const timeval longest{.tv_sec = (timeout.count() / 1000) + 1};
    check(setsockopt(socket_.get(), SOL_SOCKET, SO_SNDTIMEO, &longest, sizeof longest),
          "set a socket's option");
    send(message);
    while (!message["id"].is_null()) {
      const std::string line = next_line(deadline);
      if (!line.starts_with('{')) continue;  // Some servers log to stdout.
      Value received = parse_json(line, "its message");
      if (answers(received, message)) return received;
      if (received["id"].is_null() || received["method"].is_null()) continue;
      Value reply = Object{{"jsonrpc", "2.0"}, {"id", received["id"]}};
      if (text_in(received, "method") == "ping") {
        reply.add("result", Object{});
      } else {
        reply.add("error", Object{{"code", -32601}, {"message", "not offered"}});
      }
      send(reply);
    }
    return {};
  }

 private:
  void send(const Value& message) const {
    const std::string line = to_json(message) + "\n";
    if (std::cmp_not_equal(check(write(socket_.get(), line.data(), line.size()), "write to it"),
                           line.size()))
      throw Error("it is not reading");
  }

  std::string next_line(Clock::time_point deadline) {
    while (unread_.find('\n') == std::string::npos) {
      if (!wait_until_ready(socket_.get(), POLLIN, deadline))
        throw Error("it did not answer in time");
      std::array<char, 65536> chunk;
      const ssize_t size = read(socket_.get(), chunk.data(), chunk.size());
      if (size <= 0) throw Error("it has ended");
      if (unread_.append(chunk.data(), size).size() > kLongestMessage)
        throw Error("its message is longer than 8MiB");
    }
    std::string line = unread_.substr(0, unread_.find('\n'));
    unread_.erase(0, line.size() + 1);
    return line;
  }

  std::unique_ptr<Process> process_;
  Fd socket_;
  std::string unread_;
};

class StreamableHttp : public Transport {
 public:
  explicit StreamableHttp(const Value& server) : url_(server["url"].text()) {
    if (!server["token_env"].is_null())
      headers_["Authorization"] =
          "Bearer " + environment_variable(server["token_env"].text().c_str());
  }

  Value exchange(const Value& message, milliseconds timeout) override {
    if (!version.empty()) headers_["MCP-Protocol-Version"] = version;
    Value answer;
    http::EventSplitter events;
    std::string whole;
    const http::Head head =
        fetch({url_, headers_, to_json(message), timeout},
              [&](const http::Head& early, std::string_view bytes) {
                if (!early.is_event_stream()) return whole.append(bytes).size() < kLongestMessage;
                events.add_for_data(bytes, [&](const std::string& data) {
                  if (Value received = parse_json(data, "its message"); answers(received, message))
                    answer = std::move(received);
                });
                return answer.is_null();
              });
    if (head.status / 100 != 2)
      throw Error(format("it answered {}: {}", head.status, whole.substr(0, 500)));
    if (!head.first("mcp-session-id").empty())
      headers_["MCP-Session-Id"] = head.first("mcp-session-id");
    return message["id"].is_null() || head.is_event_stream() ? answer
                                                             : parse_json(whole, "its message");
  }

 private:
  std::string url_;
  std::map<std::string, std::string> headers_ = {{"Accept", "application/json, text/event-stream"}};
};

class Server {
 public:
  Server(const Value& definition, milliseconds timeout)
      : timeout_(timeout), source_(definition["url"].is_null() ? Source::kTool : Source::kWeb) {
    if (source_ == Source::kWeb) {
      transport_ = std::make_unique<StreamableHttp>(definition);
    } else {
      transport_ = std::make_unique<Stdio>(definition["command"].texts());
    }
    const Value initialized = result_of(
        call("initialize",
             {{"protocolVersion", kProtocol},
              {"capabilities", Object{}},
              {"clientInfo", Object{{"name", "stockade"}, {"version", STOCKADE_VERSION}}}}));
    transport_->version = text_in(initialized, "protocolVersion");
    transport_->exchange(Object{{"jsonrpc", "2.0"}, {"method", "notifications/initialized"}},
                         timeout_);
  }

  Value::Array list() {
    Value::Array all;
    for (Object page; all.size() <= kMostTools;) {
      const Value listed = result_of(call("tools/list", page));
      for (const Value& tool : items_in(listed, "tools")) all.push_back(tool);
      if (text_in(listed, "nextCursor").empty() || items_in(listed, "tools").empty()) return all;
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
    Value answer = transport_->exchange(
        Object{{"jsonrpc", "2.0"}, {"id", ++calls_}, {"method", method}, {"params", arguments}},
        timeout_);
    if (answer.is_null()) throw Error("it gave no answer");
    return answer;
  }

  static Value result_of(const Value& answer) {
    if (!field_in(answer, "error").is_null()) throw Error(text_in(answer["error"], "message"));
    return field_in(answer, "result");
  }

  milliseconds timeout_;
  Source source_;
  std::mutex mutex_;
  std::unique_ptr<Transport> transport_;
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
