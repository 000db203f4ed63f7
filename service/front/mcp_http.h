#pragma once

#include <list>
#include "service/front/connection.h"
#include "service/front/mcp.h"

namespace stockade::service {

// MCP's streamable HTTP transport, at /mcp.
class McpDoor {
 public:
  explicit McpDoor(Hatch& hatch) : hatch_(hatch) {}

  void serve(Connection& connection, const Connection::Head& head, const Papers& papers,
             const std::string& caller);

 private:
  struct Entry {
    std::string id;
    std::shared_ptr<McpSession> session;
  };

  Entry open_session(const std::string& caller, const Papers& papers);
  Entry find_session(const std::string& caller, const Connection::Head& head);

  Hatch& hatch_;
  std::mutex turn_;
  std::map<std::string, std::list<Entry>> sessions_;  // By caller, the latest used first.
};

}  // namespace stockade::service
