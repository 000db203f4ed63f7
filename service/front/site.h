#pragma once

#include <set>
#include "service/front/api.h"
#include "service/front/mcp_http.h"

namespace stockade::service {

// Answers one request: with the console, by MCP, or by an operation of the launcher's.
class Site {
 public:
  // `hosts` are the names and addresses that it is known by, besides the loopback's.
  Site(LauncherLink& hatch, const std::vector<std::string>& hosts);

  using OnKnown = std::function<void(const std::string& caller)>;

  // False once the connection is of no more use. `on_known` may throw a Rejection.
  bool answer_next(Connection& connection, bool is_unix, const OnKnown& on_known);

 private:
  void check_origin(const Connection::Head& head, bool is_unix) const;
  void answer(Connection& connection, const Connection::Head& head, const CallerCredentials& papers,
              const OnKnown& on_known);
  void relay(Connection& connection, const OperationCall::Answer& answer, const std::string& more);
  void respond(Connection& connection, unsigned status, const std::string& media,
               std::string_view body, Connection::Headers headers = {});
  void count(unsigned status);
  std::string own_metrics();

  LauncherLink& hatch_;
  Api api_;
  McpHttp mcp_{hatch_};
  std::set<std::string> hosts_ = {"localhost"};
  std::string console_;
  std::string console_policy_;
  std::mutex turn_;
  std::map<unsigned, uint64_t> responses_;  // By status.
};

}  // namespace stockade::service
