#pragma once

#include <list>
#include "service/front/connection.h"
#include "service/front/mcp.h"

namespace stockade::service {

// MCP's streamable HTTP transport, at /mcp.
class McpHttp {
 public:
  explicit McpHttp(LauncherLink& hatch) : hatch_(hatch) {}

  void serve(Connection& connection, const Connection::Head& head, const CallerCredentials& papers,
             const std::string& caller);

 private:
  struct Entry {
    std::string id;
    std::shared_ptr<McpSession> session;
  };

  Entry open_session(const std::string& caller, const CallerCredentials& papers);
  Entry find_session(const std::string& caller, const Connection::Head& head);

  LauncherLink& hatch_;
  std::mutex turn_;
  std::map<std::string, std::list<Entry>> sessions_;  // By caller, the latest used first.
};

}  // namespace stockade::service
