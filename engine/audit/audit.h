#pragma once

#include <sys/types.h>

#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/value.h"
#include "engine/audit/trail.h"
#include "engine/context.h"

// The operations that show what a task read, wrote, ran and reached, and what it was refused.
namespace stockade::engine {

// Selects findings. A finding must meet every field that is not empty, by any one of its values.
struct FindingFilter {
  std::set<Finding::Kind> kinds;
  store::use::Bits access = 0;
  // Patterns, or directories that hold the path. An operation takes a relative one to start at the
  // task's workspace.
  std::vector<std::string> paths;
  std::set<pid_t> pids;

  bool is_empty() const { return kinds.empty() && access == 0 && paths.empty() && pids.empty(); }
  bool accepts(const Finding& finding) const;
};

struct AuditRequest {
  std::string task;
  FindingFilter filter;
  std::optional<std::string> against;  // Leave out what this other task reached too.
};

struct AuditResult {
  Trail trail;
  std::deque<Finding> differences;       // What the task of `against` did not reach.
  std::vector<const Finding*> findings;  // The selected ones, in `trail` or in `differences`.
  std::vector<std::string> losses;       // Why either task's audit is incomplete.

  // Writes the JSON form in pieces, since there may be millions of findings.
  void write_json(int fd) const;
};

AuditResult audit_task(const Context& context, const AuditRequest& request);

struct FollowAuditRequest {
  std::string task;
  FindingFilter filter;
  // Gets each new finding, and the time at which the task began.
  std::function<void(const Finding&, int64_t began)> on_finding;
  std::function<void()> on_caught_up;  // Called whenever the journal has no more events for now.
};

// Reports the findings so far, and then new ones as they come. Returns when the task has ended.
void follow_audit(const Context& context, const FollowAuditRequest& request);
// The JSON form of a followed finding. It has a "type", and no totals, which are not final yet.
Value followed_value(const Finding& finding);

// Gives a notice if the trail lacks events.
void warn_of_losses(const Context& context, const Trail& trail);

}  // namespace stockade::engine
