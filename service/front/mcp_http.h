#pragma once

#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "service/front/connection.h"
#include "service/front/mcp.h"

namespace stockade::service {

// MCP's streamable HTTP transport, at /mcp. It keeps each caller's sessions apart, and closes a
// caller's least recently used session when the caller has too many.
class McpHttp {
 public:
  explicit McpHttp(LauncherLink& launcher) : launcher_(launcher) {}

  // Answers one request of a caller who has been identified.
  void serve(Connection& connection, const http::Head& head, const CallerCredentials& credentials,
             const std::string& caller);

 private:
  // An open session, with the id that its client sends.
  struct Entry {
    std::string id;
    std::shared_ptr<McpSession> session;
  };

  Entry open_session(const std::string& caller, const CallerCredentials& credentials);
  Entry find_session(const std::string& caller, const http::Head& head);

  LauncherLink& launcher_;
  std::mutex mutex_;
  std::map<std::string, std::list<Entry>> sessions_;  // By caller, the latest used first.
};

}  // namespace stockade::service
