#include "runtime/tools/mcp_transport.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <thread>
#include <utility>

#include "base/http/events.h"
#include "base/json.h"
#include "base/json_fields.h"
#include "base/os/caller.h"
#include "base/os/wait.h"
#include "base/text.h"
#include "base/url.h"
#include "runtime/http_client.h"
#include "runtime/subprocess.h"

namespace stockade::runtime {
namespace {

using std::chrono::milliseconds;

constexpr size_t kLongestMessage = 8 << 20;
constexpr int kMostMcpRedirects = 5;
constexpr const char* kSessionHeader = "MCP-Session-Id";

bool answers(const Value& message, const Value& request) {
  return field_in(message, "method").is_null() &&
         to_json(field_in(message, "id")) == to_json(request["id"]);
}

// Returns the answer to a request of the server's, or null for any other message.
Value reply_to_server(const Value& received) {
  if (field_in(received, "id").is_null() || received["method"].is_null()) return {};
  Value reply = Object{{"jsonrpc", "2.0"}, {"id", received["id"]}};
  if (text_in(received, "method") == "ping") {
    reply.add("result", Object{});
  } else {
    reply.add("error", Object{{"code", -32601}, {"message", "not offered"}});
  }
  return reply;
}

class Stdio : public McpTransport {
 public:
  explicit Stdio(const Words& command) {
    auto [ours, theirs] = make_socket_pair();
    process_ = std::make_unique<Process>(
        spawn({.words = command, .inherits_stderr = true}, theirs.get(), theirs.get()));
    socket_ = std::move(ours);
  }

  Value exchange(const Value& message, milliseconds timeout) override {
    const std::chrono::steady_clock::time_point deadline =
        std::chrono::steady_clock::now() + timeout;
    const timeval longest{.tv_sec = (timeout.count() / 1000) + 1};
    check(setsockopt(socket_.get(), SOL_SOCKET, SO_SNDTIMEO, &longest, sizeof longest),
          "set a socket's option");
    send(message);
    while (!message["id"].is_null()) {
      const std::string line = next_line(deadline);
      if (!line.starts_with('{')) continue;  // Some servers log to stdout.
      Value received = parse_json(line, "its message");
      if (answers(received, message)) return received;
      if (const Value reply = reply_to_server(received); !reply.is_null()) send(reply);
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

  std::string next_line(std::chrono::steady_clock::time_point deadline) {
    while (unread_.find('\n') == std::string::npos) {
      if (!wait_until_ready(socket_.get(), POLLIN, deadline))
        throw Error("it did not answer in time", {}, ETIMEDOUT);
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

class StreamableHttp : public McpTransport {
 public:
  explicit StreamableHttp(const Value& server) : url_(server["url"].text()) {
    if (!server["token_env"].is_null())
      token_ = environment_variable(server["token_env"].text().c_str());
  }
  StreamableHttp(const StreamableHttp&) = delete;
  StreamableHttp& operator=(const StreamableHttp&) = delete;
  ~StreamableHttp() override { end_session(); }

  Value exchange(const Value& message, milliseconds timeout) override {
    deadline_ = std::chrono::steady_clock::now() + timeout;
    Awaited awaited{message};
    const http::Head head = receive({.body = to_json(message)}, awaited);
    // The specification says 404, and the examples of its libraries answer 400.
    const bool names_session =
        head.status == 400 && lower_case(awaited.whole).find("session") != std::string::npos;
    if ((head.status == 404 || names_session) && !session_.empty()) {
      session_.clear();
      version.clear();
      throw McpSessionEnded("its session has ended");
    }
    if (head.status / 100 != 2)
      throw Error(format("it answered {}: {}", head.status, awaited.whole.substr(0, 500)), {},
                  head.status / 100 == 4 ? ECONNREFUSED : 0);
    if (message["id"].is_null()) return {};
    if (!head.is_event_stream()) return parse_json(awaited.whole, "its message");
    // A server may close a stream that it has numbered, and go on with it when asked.
    while (awaited.answer.is_null() && !awaited.last_id.empty()) {
      std::this_thread::sleep_for(std::min(awaited.pause, time_left()));
      awaited.events = {};
      if (!receive({.headers = {{"Last-Event-ID", awaited.last_id}}}, awaited).is_event_stream())
        break;
    }
    return awaited.answer;
  }

 private:
  struct Awaited {
    const Value& request;
    Value answer;
    std::string whole;
    http::EventSplitter events;
    std::string last_id;
    milliseconds pause{1000};
  };

  http::Head receive(const HttpRequest& request, Awaited& awaited) {
    std::optional<http::Head> begun;
    try {
      return send(request, [&](const http::Head& head, std::string_view bytes) {
        begun = head;
        return take_body(awaited, head, bytes);
      });
    } catch (const Error& error) {
      if (begun && error.code() == ECONNRESET && !awaited.last_id.empty()) return *begun;
      // That code would say that the server never got the message.
      if (error.code() == ECONNREFUSED && (begun || !awaited.last_id.empty()))
        throw Error(error.what());
      throw;
    }
  }

  bool take_body(Awaited& awaited, const http::Head& head, std::string_view bytes) {
    if (!head.is_event_stream()) return awaited.whole.append(bytes).size() < kLongestMessage;
    awaited.events.add(bytes, [&](const std::string& event) {
      awaited.last_id = http::event_field(event, "id").value_or(awaited.last_id);
      if (const auto pause = parse_number<uint32_t>(http::event_field(event, "retry").value_or("")))
        awaited.pause = milliseconds(*pause);
      const std::string data = http::event_data(event);
      const Value received = data.empty() ? Value() : parse_json(data, "its message");
      if (answers(received, awaited.request)) {
        awaited.answer = received;
      } else if (const Value reply = reply_to_server(received); !reply.is_null()) {
        send({.body = to_json(reply)}, [](const http::Head&, std::string_view) { return false; });
      }
    });
    return awaited.answer.is_null();
  }

  // Follows the redirects that keep the method. The token goes only to the server's own origin.
  http::Head send(HttpRequest request, const TakeBody& take) {
    const auto origin_of = [](const std::string& text) {
      Url url = Url::parse(text);
      url.target.clear();
      return url.text();
    };
    const auto redirects = [](const http::Head& head) {
      return (head.status == 307 || head.status == 308) && head.has("location");
    };
    const auto note_session = [&](const http::Head& head) {
      if (session_.empty() && head.status / 100 == 2) session_ = head.first(kSessionHeader);
    };
    request.url = url_;
    request.headers["Accept"] = "application/json, text/event-stream";
    if (!token_.empty()) request.headers["Authorization"] = "Bearer " + token_;
    if (!version.empty()) request.headers["MCP-Protocol-Version"] = version;
    if (!session_.empty()) request.headers[kSessionHeader] = session_;
    for (int count = 0;; ++count) {
      request.timeout = time_left();
      http::Head head = fetch(request, [&](const http::Head& early, std::string_view bytes) {
        note_session(early);
        return !redirects(early) && take(early, bytes);
      });
      note_session(head);
      if (!redirects(head) || count == kMostMcpRedirects) return head;
      request.url = resolve_uri(request.url, head.first("location"));
      if (origin_of(request.url) != origin_of(url_)) request.headers.erase("Authorization");
    }
  }

  milliseconds time_left() const {
    const auto left = deadline_ - std::chrono::steady_clock::now();
    if (left <= milliseconds(0)) throw Error("it did not answer in time", {}, ETIMEDOUT);
    return std::chrono::ceil<milliseconds>(left);
  }

  void end_session() noexcept {
    if (session_.empty()) return;
    deadline_ = std::chrono::steady_clock::now() + std::chrono::seconds(1);
    try {
      send({.deletes = true}, [](const http::Head&, std::string_view) { return false; });
    } catch (const std::exception&) {
      return;  // The server will let the session expire.
    }
  }

  std::string url_;
  std::string token_;
  std::string session_;
  std::chrono::steady_clock::time_point deadline_;
};

}  // namespace

std::unique_ptr<McpTransport> McpTransport::to(const Value& server) {
  if (server["url"].is_null()) return std::make_unique<Stdio>(server["command"].texts());
  return std::make_unique<StreamableHttp>(server);
}

}  // namespace stockade::runtime
