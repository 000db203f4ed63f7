#include "service/front/mcp_http.h"

#include <algorithm>
#include "base/digest.h"
#include "base/json.h"

namespace stockade::service {
namespace {

constexpr size_t kMostSessionsOfOne = 256;
constexpr size_t kLongestMessage = 4 << 20;

// A client that hangs up has not cancelled, so the work goes on without it.
void stream(Connection& connection, const McpSession::Work& work, const CallerCredentials& papers) {
  connection.begin_response(200,
                            {{"Content-Type", "text/event-stream"}, {"Cache-Control", "no-store"}});
  std::optional<Error> loss;
  const auto say = [&](const Value& message) {
    try {
      if (!loss && !message.is_null())
        connection.send_piece(format("event: message\ndata: {}\n\n", to_json(message)));
    } catch (const Error& error) {
      loss = error;
    }
  };
  say(work(papers, say));
  if (loss) throw Error(*loss);
  connection.send_piece({});
}

}  // namespace

McpHttp::Entry McpHttp::open_session(const std::string& caller, const CallerCredentials& papers) {
  Entry entry{hex(random_bytes(16)), std::make_shared<McpSession>(hatch_)};
  std::list<Entry> evicted;
  {
    const std::scoped_lock lock(turn_);
    std::list<Entry>& own = sessions_[caller];
    own.push_front(entry);
    if (own.size() > kMostSessionsOfOne) evicted.splice(evicted.end(), own, std::prev(own.end()));
  }
  for (const Entry& oldest : evicted) oldest.session->close(papers);
  return entry;
}

McpHttp::Entry McpHttp::find_session(const std::string& caller, const Connection::Head& head) {
  if (head["mcp-session-id"].empty())
    throw protocol::Rejection(400, "there is no MCP-Session-Id", "initialize first");
  const std::scoped_lock lock(turn_);
  std::list<Entry>& own = sessions_[caller];
  const auto found = std::ranges::find(own, head["mcp-session-id"], &Entry::id);
  if (found == own.end())
    throw protocol::Rejection(404, "there is no such session", "initialize again");
  own.splice(own.begin(), own, found);
  Entry entry = own.front();
  if (head.method == "DELETE") own.pop_front();
  return entry;
}

void McpHttp::serve(Connection& connection, const Connection::Head& head,
                    const CallerCredentials& papers, const std::string& caller) {
  if (head.method != "POST" && head.method != "DELETE")
    return connection.respond(405, {{"Allow", "POST, DELETE"}}, {});
  if (const std::string version = head["mcp-protocol-version"];
      !version.empty() && !McpSession::speaks(version))
    throw protocol::Rejection(400, "this service does not speak MCP " + version,
                              "use the version that initialize gives");
  const std::string text = connection.read_body(kLongestMessage);
  if (head.method == "DELETE") {
    find_session(caller, head).session->close(papers);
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
      method == "initialize" ? open_session(caller, papers) : find_session(caller, head);
  const McpSession::Work work = entry.session->take(message);
  if (!work) return connection.respond(202, {}, {});
  if (method == "tools/call") return stream(connection, work, papers);
  headers["MCP-Session-Id"] = entry.id;
  connection.respond(method.empty() ? 400 : 200, headers,
                     to_json(work(papers, [](const Value&) {})));
}

}  // namespace stockade::service
