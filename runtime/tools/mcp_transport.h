#pragma once

#include <chrono>
#include <memory>
#include <string>

#include "base/error.h"
#include "base/value.h"

namespace stockade::runtime {

// An MCP server no longer knows the session. It has not acted on the message.
struct McpSessionEnded : Error {
  using Error::Error;
};

// Carries messages to one Model Context Protocol server, and answers the server's own requests.
class McpTransport {
 public:
  // `server` is a table of [mcp]: a program in the task, or a URL behind the gateway.
  static std::unique_ptr<McpTransport> to(const Value& server);
  virtual ~McpTransport() = default;

  // Returns the answer, if the message has an id. After a timeout, the Error's code is ETIMEDOUT.
  // It is ECONNREFUSED if the server has not acted on the message.
  virtual Value exchange(const Value& message, std::chrono::milliseconds timeout) = 0;

  std::string version;  // Of the protocol, once that is agreed.
};

}  // namespace stockade::runtime
