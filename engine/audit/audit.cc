#include "engine/audit/audit.h"

#include <poll.h>

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "base/clock.h"
#include "base/glob.h"
#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "engine/audit/finding_text.h"
#include "engine/tasks/tasks.h"

namespace stockade::engine {
namespace {

using Kind = Finding::Kind;

FindingFilter with_absolute_paths(FindingFilter filter, const store::Definition& definition) {
  const std::string& home = definition.caller.home;
  const std::string& workspace = definition.workspace_target;
  const Caller inside{.home = home, .directory = workspace.empty() ? home : workspace};
  for (std::string& pattern : filter.paths) pattern = inside.expand(pattern);
  return filter;
}

// Also waits for the seal of a task that is ending, so that its journal is whole.
store::TaskRecord find_settled(const Tasks& tasks, const std::string& name) {
  store::TaskRecord record = tasks.find(name, Intent::kRead);
  tasks.state_of(record);
  return record;
}

// Returns a key that is equal for the same finding in two tasks, wherever their workspaces were.
std::string identity_of(const Finding& finding, const store::Definition& definition) {
  const std::optional<std::string> relative =
      definition.workspace_target.empty()
          ? std::nullopt
          : path_within(finding.subject, definition.workspace_target);
  std::string identity =
      format("{} {}", static_cast<int>(finding.kind), relative.value_or(finding.subject));
  return finding.kind == Kind::kProgram ? identity + '\0' + to_byte_json(finding.details["argv"])
                                        : identity;
}

// Returns the findings that `other` lacks. A file keeps only the access that `other` lacks.
std::deque<Finding> differences(const Trail& trail, const Trail& other) {
  std::unordered_map<std::string, store::use::Bits> known;
  for (const Finding& finding : other.findings())
    known[identity_of(finding, other.definition())] |= finding.access;
  std::deque<Finding> news;
  for (Finding finding : trail.findings()) {
    const auto same = known.find(identity_of(finding, trail.definition()));
    if (same != known.end()) finding.access &= ~same->second;
    finding.uncertain &= finding.access;
    if (same == known.end() || finding.access != 0) news.push_back(std::move(finding));
  }
  return news;
}

void compare_audits(const Context& context, const store::TaskRecord& other_record,
                    AuditResult& result) {
  const std::string& id = other_record.id();
  const Trail other(other_record);
  result.differences = differences(result.trail, other);
  for (const std::string& loss : other.losses())
    result.losses.push_back(format("of task {}: {}", id, loss));
  if (result.trail.has_files() && !other.has_files())
    context.notify({format("task {} recorded no files, so all of these seem new", id)});
  if (other.watched() && !result.trail.watched())
    context.notify(
        {format("task {} ran without root, so reads of the system's files seem new", id)});
  warn_of_losses(context, other);
}

}  // namespace

bool FindingFilter::accepts(const Finding& finding) const {
  const auto covers = [&](const std::string& pattern) {
    return path_within(finding.subject, pattern) || matches(pattern, finding.subject);
  };
  return (kinds.empty() || kinds.contains(finding.kind)) &&
         (access == 0 || (finding.access & access)) &&
         (pids.empty() || (finding.pid && pids.contains(*finding.pid))) &&
         (paths.empty() || std::ranges::any_of(paths, covers));
}

void AuditResult::write_json(int fd) const {
  constexpr size_t kPieceSize = 64 << 10;
  const store::Result& task = trail.result();
  Value exposed = Value::Array{};
  for (const Finding* finding : findings) {
    if (trail.is_exposed(*finding)) exposed.push(finding->to_value());
  }
  const std::optional<std::set<std::string>> watched = trail.watched();
  std::string text = to_json(Object{{"id", task.id},
                                    {"status", store::status_name(task.status)},
                                    {"level", trail.runs().back().level},
                                    {"collector", task.enforced.audit},
                                    {"watched", watched ? Value::list(*watched) : Value()},
                                    {"unwatched", Value::list(trail.unwatched())},
                                    {"complete", losses.empty()},
                                    {"lost_events", trail.lost_events()},
                                    {"losses", Value::list(losses)},
                                    {"exposed", std::move(exposed)}});
  text.pop_back();  // Reopens the object, for a list of each kind of finding.
  for (size_t kind = 0; kind < Finding::kKindNames.size(); ++kind) {
    text += format(",\n\"{}\":[", Finding::kKindNames.at(kind));
    const char* lead = "\n";
    for (const Finding* finding : findings) {
      if (finding->kind != static_cast<Kind>(kind)) continue;
      text += std::exchange(lead, ",\n") + to_json(finding->to_value());
      if (text.size() > kPieceSize) write_all(fd, std::exchange(text, {}));
    }
    text += "]";
  }
  write_all(fd, text + "}\n");
}

AuditResult audit_task(const Context& context, const AuditRequest& request) {
  const Tasks tasks(context);
  AuditResult result{Trail(find_settled(tasks, request.task))};
  result.losses = result.trail.losses();
  if (request.against) compare_audits(context, find_settled(tasks, *request.against), result);
  const FindingFilter filter = with_absolute_paths(request.filter, result.trail.definition());
  const std::deque<Finding>& all =
      request.against ? std::as_const(result.differences) : result.trail.findings();
  for (const Finding& finding : all) {
    if (filter.accepts(finding)) result.findings.push_back(&finding);
  }
  return result;
}

void follow_audit(const Context& context, const FollowAuditRequest& request) {
  constexpr int kLookForEventsMs = 20;
  const Tasks tasks(context);
  const store::TaskRecord record = find_settled(tasks, request.task);
  const FindingFilter filter = with_absolute_paths(request.filter, record.definition());
  const int64_t began = from_utc_text(record.result().created);
  Trail trail(record, [&](const Finding& finding) {
    if (filter.accepts(finding)) request.on_finding(finding, began);
  });
  for (; tasks.store().is_held(record.id()); trail.read_new_events()) {
    request.on_caught_up();
    poll(nullptr, 0, kLookForEventsMs);
  }
  tasks.await_end(record);
  trail.read_new_events();
  request.on_caught_up();
  warn_of_losses(context, trail);
}

Value followed_value(const Finding& finding) {
  Object entry = finding.to_value().members();
  std::erase_if(entry, [](const Value::Member& total) {
    return is_among(total.key, "sent received count failed addresses status secrets");
  });
  entry.push_back({"type", Finding::kKindNames.at(static_cast<size_t>(finding.kind))});
  return entry;
}

void warn_of_losses(const Context& context, const Trail& trail) {
  if (trail.losses().empty()) return;
  context.notify({format("the audit of task {} is {}", trail.result().id, completeness_of(trail))});
}

}  // namespace stockade::engine
