#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "service/front/operation_call.h"

namespace stockade::service {

// One client's conversation in the Model Context Protocol, over either transport. Its tools are
// built on the service's own operations, so the caller's scopes and limits apply to them.
class McpSession {
 public:
  using Notify = std::function<void(const Value&)>;
  // Does the work of a request, and returns its response, or null if it was cancelled.
  using Work = std::function<Value(const CallerCredentials&, const Notify&)>;

  static constexpr int kParseError = -32700;

  explicit McpSession(LauncherLink& launcher) : launcher_(launcher) {}

  static bool speaks(const std::string& version);
  // Returns a JSON-RPC error response.
  static Value failure(const Value& id, int code, const std::string& message);

  // Registers a message, so that it can be cancelled, and returns the work to do for it. Returns an
  // empty function for a message that needs no response.
  Work take(const Value& message);
  // Cancels what is under way, and ends the session's sandbox.
  void close(const CallerCredentials& credentials);

 private:
  // One tools/call request that is under way.
  struct ToolCall {
    const CallerCredentials& credentials;
    const Value& arguments;
    int stop;  // Becomes readable when the call is cancelled.
    std::function<void(const std::string&)> progress;
  };

  Value result_of(const Value& request, const CallerCredentials& credentials, int stop,
                  const Notify& notify);
  Value list_tools(const CallerCredentials& credentials) const;
  Value call_tool(const std::string& name, const ToolCall& tool_call);
  Value run_harness(const Value& harness, const ToolCall& tool_call) const;
  Value run_in_sandbox(const Object& exec, const ToolCall& tool_call);
  std::string sandbox(const ToolCall& tool_call);
  Value await(const std::string& id, const char* until, const ToolCall& tool_call) const;
  Value call(const CallerCredentials& credentials, const char* operation, const Object& parameters,
             const Value& body = {}, int stop = -1) const;

  LauncherLink& launcher_;
  std::mutex mutex_;
  std::map<std::string, std::weak_ptr<Pipe>> cancel_pipes_;  // By the request's id.
  std::mutex sandbox_mutex_;
  std::string sandbox_;  // The id of the task that the session's own tools work in.
};

// Serves one session. Returns when stdin has ended and every request has been answered.
void serve_stdio(LauncherLink& launcher);

}  // namespace stockade::service
