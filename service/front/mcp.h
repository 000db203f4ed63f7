#pragma once

#include <map>
#include "service/front/operation_call.h"

namespace stockade::service {

// One client's conversation in the Model Context Protocol, over either transport. Its tools are
// made of the service's own operations, so they are bound as any call is.
class McpSession {
 public:
  using Notify = std::function<void(const Value&)>;
  // Does the work of a request, and returns its response; null if it has been cancelled.
  using Work = std::function<Value(const CallerCredentials&, const Notify&)>;

  static constexpr int kParseError = -32700;

  explicit McpSession(LauncherLink& hatch) : hatch_(hatch) {}

  static bool speaks(const std::string& version);
  static Value failure(const Value& id, int code, const std::string& message);

  // Empty for what needs no response. From here on, the request can be cancelled.
  Work take(const Value& message);
  // Cancels what is under way, and ends the session's sandbox.
  void close(const CallerCredentials& papers);

 private:
  struct Use {
    const CallerCredentials& papers;
    const Value& arguments;
    int stop;  // Readable once it is cancelled.
    std::function<void(const std::string&)> progress;
  };

  Value result_of(const Value& request, const CallerCredentials& papers, int stop,
                  const Notify& notify);
  Value list_tools(const CallerCredentials& papers) const;
  Value call_tool(const std::string& name, const Use& use);
  Value run_harness(const Value& harness, const Use& use) const;
  Value run_in_sandbox(const Object& exec, const Use& use);
  std::string sandbox(const Use& use);
  Value await(const std::string& id, const char* until, const Use& use) const;
  Value call(const CallerCredentials& papers, const char* operation, const Object& parameters,
             const Value& body = {}, int stop = -1) const;

  LauncherLink& hatch_;
  std::mutex turn_;
  std::map<std::string, std::weak_ptr<Pipe>> stops_;  // By the request's id.
  std::mutex sandbox_turn_;
  std::string sandbox_;
};

// Serves one session, until stdin ends and what it held has been answered.
void serve_stdio(LauncherLink& hatch);

}  // namespace stockade::service
