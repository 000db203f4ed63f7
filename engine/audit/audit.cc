// stockade audit.

#include <poll.h>

#include <csignal>
#include <unordered_map>

#include <algorithm>
#include "base/clock.h"
#include "base/console.h"
#include "base/glob.h"
#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/commands/review_actions.h"
#include "engine/audit/finding_text.h"
#include "cli/review/audit_overview.h"
#include "engine/tasks/tasks.h"

namespace stockade::engine {
namespace {

using Kind = Finding::Kind;
using Findings = std::vector<const Finding*>;

size_t index_among(std::span<const std::string_view> names, const std::string& name,
                   const char* flag) {
  const auto found = std::ranges::find(names, name);
  if (found != names.end()) return found - names.begin();
  throw Error(format("{}: \"{}\" is not a choice here", flag, name),
              "write one of: " + join(names, ", "));
}

// Within a flag any value will do; each flag that is given must be met.
class Filter {
 public:
  Filter(const cli::Invocation& invocation, const store::Definition& definition) {
    for (const std::string& name : invocation.values("--kind"))
      kinds_.insert(static_cast<Kind>(index_among(Finding::kKindNames, name, "--kind")));
    for (const std::string& name : invocation.values("--access"))
      access_ |= 1 << index_among(store::use::kNames, name, "--access");
    const Caller inside{.home = definition.caller.home,
                        .directory = definition.workspace_target.empty()
                                         ? definition.caller.home
                                         : definition.workspace_target};
    for (const std::string& pattern : invocation.values("--path"))
      patterns_.push_back(inside.expand(pattern));
    for (const std::string& text : invocation.values("--pid")) {
      const std::optional<pid_t> pid = parse_number<pid_t>(text);
      if (!pid) throw Error(format("--pid: \"{}\" is no number", text), "see --kind programs");
      pids_.insert(pid);
    }
  }

  bool is_empty() const {
    return kinds_.empty() && access_ == 0 && patterns_.empty() && pids_.empty();
  }

  bool takes(const Finding& finding) const {
    const auto covers = [&](const std::string& pattern) {
      return path_within(finding.subject, pattern) || matches(pattern, finding.subject);
    };
    return (kinds_.empty() || kinds_.contains(finding.kind)) &&
           (access_ == 0 || (finding.access & access_)) &&
           (pids_.empty() || pids_.contains(finding.pid)) &&
           (patterns_.empty() || std::ranges::any_of(patterns_, covers));
  }

 private:
  std::set<Kind> kinds_;
  store::use::Bits access_ = 0;
  std::vector<std::string> patterns_;
  std::set<std::optional<pid_t>> pids_;
};

// What makes two tasks' findings the same, wherever their workspaces were.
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

// Of a file, only the access that is new.
std::deque<Finding> beyond(const Trail& trail, const Trail& other) {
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

std::string line_of(const Finding& finding, int64_t began) {
  return format("{:>10} {:>6}  {:<10} {}\n", seconds_text(finding.time - began),
                finding.pid ? std::to_string(*finding.pid) : "-", verb_of(finding),
                description_of(finding));
}

// Prints in pieces, since there may be millions.
class Printer {
 public:
  void add(const std::string& text) {
    if (pending_.append(text).size() > 1 << 16) flush();
  }
  void flush() { print(std::exchange(pending_, {})); }

 private:
  std::string pending_;
};

void print_json(const Trail& trail, const Findings& findings,
                const std::vector<std::string>& losses) {
  const store::Result& task = trail.result();
  Value exposed = Value::Array{};
  for (const Finding* finding : findings) {
    if (trail.is_exposed(*finding)) exposed.push(finding->to_value());
  }
  const std::optional<std::set<std::string>> watched = trail.watched();
  std::string head = to_json(Object{{"id", task.id},
                                    {"status", store::status_name(task.status)},
                                    {"level", trail.runs().back().level},
                                    {"collector", task.enforced.audit},
                                    {"watched", watched ? Value::list(*watched) : Value()},
                                    {"unwatched", Value::list(trail.unwatched())},
                                    {"complete", losses.empty()},
                                    {"lost_events", trail.lost_events()},
                                    {"losses", Value::list(losses)},
                                    {"exposed", std::move(exposed)}});
  head.pop_back();
  Printer printer;
  printer.add(head);
  for (size_t kind = 0; kind < Finding::kKindNames.size(); ++kind) {
    printer.add(format(",\n\"{}\":[", Finding::kKindNames.at(kind)));
    const char* lead = "\n";
    for (const Finding* finding : findings) {
      if (finding->kind == static_cast<Kind>(kind))
        printer.add(std::exchange(lead, ",\n") + to_json(finding->to_value()));
    }
    printer.add("]");
  }
  printer.add("}\n");
  printer.flush();
}

void print_list(const Findings& findings, int64_t began) {
  Printer printer;
  for (const Finding* finding : findings) printer.add(line_of(*finding, began));
  printer.flush();
}

void warn_of_losses(const Trail& trail) {
  if (!trail.losses().empty())
    tell(format("the audit of task {} is {}", trail.result().id, completeness_of(trail)));
}

void follow_journal(const Tasks& tasks, const store::TaskRecord& record, const Filter& filter,
                    bool as_json) {
  constexpr int kLookForEventsMs = 20;
  const int64_t began = from_utc_text(record.result().created);
  Printer printer;
  Trail trail(record, [&](const Finding& finding) {
    if (!filter.takes(finding)) return;
    Object entry = finding.to_value().members();
    std::erase_if(entry, [](const Value::Member& total) {
      return is_among(total.key, "sent received count failed addresses status secrets");
    });
    entry.push_back({"type", Finding::kKindNames.at(static_cast<size_t>(finding.kind))});
    printer.add(as_json ? to_json(entry) + "\n" : line_of(finding, began));
  });
  for (; tasks.store().is_held(record.id()); trail.read_on()) {
    printer.flush();
    poll(nullptr, 0, kLookForEventsMs);
  }
  tasks.await_end(record);
  trail.read_on();
  printer.flush();
  warn_of_losses(trail);
}

}  // namespace

int command::audit(const cli::Invocation& invocation, const Context& context) {
  const Tasks tasks(context);
  const store::TaskRecord record = tasks.find(invocation.operands[0]);
  tasks.state_of(record);
  const Filter filter(invocation, record.definition());
  std::signal(SIGPIPE, SIG_DFL);
  if (invocation.has("--follow")) {
    if (invocation.has("--against"))
      throw Error("--follow and --against do not go together",
                  "compare the tasks once they have ended");
    follow_journal(tasks, record, filter, invocation.json);
    return 0;
  }

  const Trail trail(record);
  std::vector<std::string> losses = trail.losses();
  std::optional<std::deque<Finding>> news;
  if (const std::optional<std::string> name = invocation.value("--against")) {
    const store::TaskRecord other_record = tasks.find(*name);
    tasks.state_of(other_record);
    const Trail other(other_record);
    news = beyond(trail, other);
    for (const std::string& loss : other.losses())
      losses.push_back(format("of task {}: {}", other_record.id(), loss));
    if (trail.has_files() && !other.has_files())
      tell(format("task {} recorded no files, so all of these seem new", other_record.id()));
    if (other.watched() && !trail.watched())
      tell(format("task {} ran without root, so reads of the system's files seem new",
                  other_record.id()));
    warn_of_losses(other);
  }
  Findings findings;
  for (const Finding& finding : news ? *news : trail.findings()) {
    if (filter.takes(finding)) findings.push_back(&finding);
  }
  if (invocation.json) {
    print_json(trail, findings, losses);
  } else if (filter.is_empty() && !news && !invocation.has("--all")) {
    print(overview_of(trail, findings));
  } else {
    std::ranges::stable_sort(findings, {}, &Finding::time);
    if (news) std::ranges::stable_sort(findings, {}, &Finding::kind);
    print_list(findings, from_utc_text(trail.runs().front().result.created));
    warn_of_losses(trail);
  }
  return 0;
}

}  // namespace stockade::engine
