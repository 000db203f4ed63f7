// Tools of Model Context Protocol servers: programs in the task, or hosts behind the gateway.

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include <sys/socket.h>
#include "base/json.h"
#include "base/os/caller.h"
#include "base/text.h"
#include "runtime/event_stream.h"
#include "runtime/http_client.h"
#include "runtime/models/adapter.h"
#include "runtime/tools/tool.h"

namespace stockade::runtime {
namespace {

using std::chrono::milliseconds;
using Clock = std::chrono::steady_clock;

constexpr const char* kProtocol = "2025-11-25";
constexpr size_t kLongestMessage = 8 << 20;
constexpr size_t kMostTools = 512;

bool answers(const Value& message, const Value& request) {
  return field(message, "method").is_null() &&
         to_json(field(message, "id")) == to_json(request["id"]);
}

class Transport {
 public:
  virtual ~Transport() = default;
  // Returns the answer, if the message has an id.
  virtual Value exchange(const Value& message, milliseconds patience) = 0;
  std::string version;
};

class Stdio : public Transport {
 public:
  explicit Stdio(const Words& command) {
    auto [ours, theirs] = make_socket_pair();
    process_ = std::make_unique<Process>(
        spawn({.words = command, .keeps_errors_apart = true}, theirs.get(), theirs.get()));
    socket_ = std::move(ours);
  }

  Value exchange(const Value& message, milliseconds patience) override {
    const Clock::time_point deadline = Clock::now() + patience;
    const timeval longest{.tv_sec = (patience.count() / 1000) + 1};
    check(setsockopt(socket_.get(), SOL_SOCKET, SO_SNDTIMEO, &longest, sizeof longest),
          "set a socket's option");
    send(message);
    while (!message["id"].is_null()) {
      const std::string line = next_line(deadline);
      if (!line.starts_with('{')) continue;  // Some servers log here.
      Value heard = parse_json(line, "its message");
      if (answers(heard, message)) return heard;
      if (heard["id"].is_null() || heard["method"].is_null()) continue;
      Value reply = Object{{"jsonrpc", "2.0"}, {"id", heard["id"]}};
      text_in(heard, "method") == "ping"
          ? reply.add("result", Object{})
          : reply.add("error", Object{{"code", -32601}, {"message", "not offered"}});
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
      const int64_t left = std::chrono::ceil<milliseconds>(deadline - Clock::now()).count();
      pollfd ready{socket_.get(), POLLIN, 0};
      if (left <= 0 || poll(&ready, 1, static_cast<int>(std::min<int64_t>(left, INT32_MAX))) == 0)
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

  Value exchange(const Value& message, milliseconds patience) override {
    if (!version.empty()) headers_["MCP-Protocol-Version"] = version;
    Value answer;
    EventStream events;
    std::string whole;
    const HttpHead head =
        fetch({url_, headers_, to_json(message), patience},
              [&](const HttpHead& early, std::string_view bytes) {
                if (!early.is_event_stream()) return whole.append(bytes).size() < kLongestMessage;
                events.add(bytes, [&](const std::string& data) {
                  if (Value heard = parse_json(data, "its message"); answers(heard, message))
                    answer = std::move(heard);
                });
                return answer.is_null();
              });
    if (head.status / 100 != 2)
      throw Error(format("it answered {}: {}", head.status, whole.substr(0, 500)));
    if (!head["mcp-session-id"].empty()) headers_["MCP-Session-Id"] = head["mcp-session-id"];
    return message["id"].is_null() || head.is_event_stream() ? answer
                                                             : parse_json(whole, "its message");
  }

 private:
  std::string url_;
  std::map<std::string, std::string> headers_ = {{"Accept", "application/json, text/event-stream"}};
};

class Server {
 public:
  Server(const Value& definition, milliseconds patience)
      : patience_(patience), source_(definition["url"].is_null() ? Source::kTool : Source::kWeb) {
    if (source_ == Source::kWeb) {
      transport_ = std::make_unique<StreamableHttp>(definition);
    } else {
      transport_ = std::make_unique<Stdio>(definition["command"].texts());
    }
    const Value welcome = result_of(
        call("initialize",
             {{"protocolVersion", kProtocol},
              {"capabilities", Object{}},
              {"clientInfo", Object{{"name", "stockade"}, {"version", STOCKADE_VERSION}}}}));
    transport_->version = text_in(welcome, "protocolVersion");
    transport_->exchange(Object{{"jsonrpc", "2.0"}, {"method", "notifications/initialized"}},
                         patience_);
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
    if (!field(answer, "error").is_null())
      return {"error: " + text_in(answer["error"], "message"), source_, Outcome::kNotDone};
    const Value& result = field(answer, "result");
    Words parts;
    for (const Value& part : items_in(result, "content")) {
      const std::string text =
          text_in(part, "text") + text_in(field(part, "resource"), "text") + text_in(part, "uri");
      parts.push_back(text.empty() ? format("[{}]", text_in(part, "type")) : text);
    }
    if (parts.empty()) parts.push_back(to_json(field(result, "structuredContent")));
    return {join(parts, "\n"), source_,
            to_json(field(result, "isError")) == "true" ? Outcome::kNotDone : Outcome::kDone};
  }

 private:
  Value call(const char* method, const Object& arguments) {
    const std::scoped_lock lock(turn_);
    Value answer = transport_->exchange(
        Object{{"jsonrpc", "2.0"}, {"id", ++calls_}, {"method", method}, {"params", arguments}},
        patience_);
    if (answer.is_null()) throw Error("it gave no answer");
    return answer;
  }

  static Value result_of(const Value& answer) {
    if (!field(answer, "error").is_null()) throw Error(text_in(answer["error"], "message"));
    return field(answer, "result");
  }

  milliseconds patience_;
  Source source_;
  std::mutex turn_;
  std::unique_ptr<Transport> transport_;
  int64_t calls_ = 0;
};

void add_server(Tools& tools, const std::string& name, const Value& definition,
                const ToolContext& shop) {
  const auto server = std::make_shared<Server>(
      definition, std::max<milliseconds>(shop.patience(), std::chrono::seconds(10)));
  const Words chosen = definition["tools"].texts();
  Words missing = chosen;
  for (const Value& listed : server->list()) {
    const std::string own_name = text_in(listed, "name");
    if (!chosen.empty() && std::erase(missing, own_name) == 0) continue;
    std::string shown = format("{}__{}", name, own_name).substr(0, 64);
    std::ranges::replace_if(
        shown, [](unsigned char c) { return !std::isalnum(c) && c != '-'; }, '_');
    const bool only_reads = to_json(field(field(listed, "annotations"), "readOnlyHint")) == "true";
    tools.push_back(
        {shown, text_in(listed, "description"),
         field(listed, "inputSchema").is<Object>() ? listed["inputSchema"] : parameters({}),
         [server, own_name](const Value& arguments, const std::string& key) {
           return server->use(own_name, arguments, key);
         },
         !only_reads, !definition["url"].is_null(), true});
  }
  if (!missing.empty())
    throw Error("it has no tool " + join(missing, ", "), "correct its tools in agent.toml");
}

}  // namespace

void add_mcp_tools(Tools& tools, const ToolContext& shop) {
  for (const auto& [name, definition] : shop.agent["mcp"].members()) {
    if (shop.replays && !definition["url"].is_null()) continue;
    try {
      add_server(tools, name, definition, shop);
    } catch (const Error& error) {
      throw error.at("the MCP server " + name);
    }
  }
}

}  // namespace stockade::runtime
