#include "service/front/mcp_http.h"

#include <algorithm>

#include "base/digest.h"
#include "base/http/events.h"
#include "base/json.h"
#include "service/front/rejection.h"

namespace stockade::service {
namespace {

constexpr size_t kMostSessionsPerCaller = 256;
constexpr size_t kLongestMessage = 4 << 20;

// A client that hangs up has not cancelled, so the work goes on without it.
void stream(Connection& connection, const McpSession::Work& work,
            const CallerCredentials& credentials) {
  connection.begin_response(200,
                            {{"Content-Type", "text/event-stream"}, {"Cache-Control", "no-store"}});
  std::optional<Error> send_failure;
  const auto say = [&](const Value& message) {
    try {
      if (!send_failure && !message.is_null())
        connection.send_piece(http::event_text("message", to_json(message)));
    } catch (const Error& error) {
      send_failure = error;
    }
  };
  say(work(credentials, say));
  if (send_failure) throw Error(*send_failure);
  connection.send_piece({});
}

}  // namespace

McpHttp::Entry McpHttp::open_session(const std::string& caller,
                                     const CallerCredentials& credentials) {
  Entry entry{hex(random_bytes(16)), std::make_shared<McpSession>(launcher_)};
  std::list<Entry> evicted;
  {
    const std::scoped_lock lock(mutex_);
    std::list<Entry>& own = sessions_[caller];
    own.push_front(entry);
    if (own.size() > kMostSessionsPerCaller)
      evicted.splice(evicted.end(), own, std::prev(own.end()));
  }
  for (const Entry& oldest : evicted) oldest.session->close(credentials);
  return entry;
}

McpHttp::Entry McpHttp::find_session(const std::string& caller, const http::Head& head) {
  if (head["mcp-session-id"].empty())
    throw Rejection(400, "there is no MCP-Session-Id", "initialize first");
  const std::scoped_lock lock(mutex_);
  std::list<Entry>& own = sessions_[caller];
  const auto found = std::ranges::find(own, head["mcp-session-id"], &Entry::id);
  if (found == own.end())
    throw Rejection(ErrorKind::kNotFound, "there is no such session", "initialize again");
  own.splice(own.begin(), own, found);
  Entry entry = own.front();
  if (head.method == "DELETE") own.pop_front();
  return entry;
}

void McpHttp::serve(Connection& connection, const http::Head& head,
                    const CallerCredentials& credentials, const std::string& caller) {
  if (head.method != "POST" && head.method != "DELETE")
    return connection.respond(405, {{"Allow", "POST, DELETE"}}, {});
  if (const std::string version = head["mcp-protocol-version"];
      !version.empty() && !McpSession::speaks(version))
    throw Rejection(400, "this service does not speak MCP " + version,
                    "use the version that initialize gives");
  const std::string text = connection.read_body(kLongestMessage);
  if (head.method == "DELETE") {
    find_session(caller, head).session->close(credentials);
    return connection.respond(200, {}, {});
  }
  Connection::Headers headers = {{"Content-Type", "application/json"}};
  Value message;
  try {
    message = parse_json(text, "the message");
  } catch (const Error& error) {
    return connection.respond(
        400, headers, to_json(McpSession::failure({}, McpSession::kParseError, error.what())));
  }
  const std::string method =
      message.is<Object>() && message["method"].is<std::string>() ? message["method"].text() : "";
  const Entry entry =
      method == "initialize" ? open_session(caller, credentials) : find_session(caller, head);
  const McpSession::Work work = entry.session->take(message);
  if (!work) return connection.respond(202, {}, {});
  if (method == "tools/call") return stream(connection, work, credentials);
  headers["MCP-Session-Id"] = entry.id;
  connection.respond(method.empty() ? 400 : 200, headers,
                     to_json(work(credentials, [](const Value&) {})));
}

}  // namespace stockade::service
