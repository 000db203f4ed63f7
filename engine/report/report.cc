#include "engine/report/report.h"

#include <algorithm>

#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "engine/audit/finding_text.h"
#include "engine/report/diff_section.h"
#include "engine/report/figures.h"
#include "engine/report/harness_sections.h"
#include "engine/tasks/tasks.h"
#include "store/journal/verify.h"

namespace stockade::engine {
namespace {

using Kind = Finding::Kind;

constexpr size_t kShown = 20;
constexpr size_t kMostRows = 20'000;  // In each list.
constexpr size_t kLongestRow = 400;

Html row(const char* name, const Html& value) {
  return value.empty() ? Html() : Html::of("<dt>{}</dt><dd>{}</dd>", name, value);
}

Html tinted(const char* tint, const std::string& text) {
  return Html::of("<b class='{}'>{}</b>", tint, text);
}

std::string shortened(std::string_view text) {
  return text.size() > kLongestRow ? format("{}...", text.substr(0, kLongestRow))
                                   : std::string(text);
}

Html listed(std::vector<Html> rows, size_t shown = kShown) {
  if (rows.size() > kMostRows) {
    const std::string rest =
        format("and {} more, which stockade audit lists", rows.size() - kMostRows);
    rows.resize(kMostRows);
    return folded(rows, shown) += Html::of("<p class=warn>{}</p>", rest);
  }
  return folded(rows, shown);
}

Html list_of(const Trail& trail, std::initializer_list<Kind> kinds) {
  std::vector<Html> rows;
  std::vector<Html> system_misses;
  const Zones zones(trail.definition());
  for (const Kind kind : kinds) {
    for (const Finding& finding : trail.findings()) {
      if (finding.kind != kind) continue;
      const bool is_denial = kind == Kind::kDenied;
      const char* tint = kind == Kind::kPrivate                            ? "warn"
                         : is_denial && !finding.details["routine"].flag() ? "bad"
                                                                           : "";
      const std::string cure = is_denial ? finding.details["cure"].text() : "";
      const bool is_system_miss =
          kind == Kind::kFailed && zones.of(finding.subject) == Zone::kSystem;
      std::vector<Html>& list = is_system_miss ? system_misses : rows;
      list.push_back(Html::of("<p>{} {} <small>{}</small></p>", tinted(tint, verb_of(finding)),
                              shortened(description_of(finding)),
                              cure.empty() ? "" : "cure: " + shortened(cure)));
    }
  }
  rows.insert(rows.end(), system_misses.begin(), system_misses.end());
  return listed(std::move(rows));
}

Html verdict_of(const Trail& trail, const Html& seal) {
  const store::Result& task = trail.result();
  const store::Usage& usage = task.usage;
  Html rows = row("Audit", trail.losses().empty() ? tinted("good", completeness_of(trail))
                                                  : tinted("bad", completeness_of(trail)));
  rows += row("Seal", seal);
  for (const Finding& finding : trail.findings()) {
    if (trail.is_exposed(finding))
      rows += row("Exposed", tinted("bad", format("{}: {}", finding.subject, verb_of(finding))));
  }
  for (const store::CheckResult& check : task.checks)
    rows += row("Check", Html::of("{} <code>{}</code>",
                                  check.passed ? tinted("good", "passed") : tinted("bad", "failed"),
                                  check.name));
  rows += row("Harness", task.harness);
  rows += row("Answer", shortened(trim(task.output.value_or(""))));
  rows += row("Began", task.created);
  if (store::has_ended(task.status))
    rows += row("Took", seconds_text(static_cast<int64_t>(usage.wall_ms) * 1'000'000));
  if (usage.tokens > 0)
    rows += row("Models", format("{} tokens, cost {}", usage.tokens, store::cost_text(usage, 4)));
  rows += row("Workspace", task.workspace);
  for (const std::string& warning : task.warnings) rows += row("Warning", tinted("warn", warning));
  return Html::of("<dl>{}</dl>", rows);
}

Html enforced_on(const Trail& trail) {
  const store::Enforced& enforced = trail.result().enforced;
  std::vector<std::string> budgets;
  for (const std::string& name : enforced.budgets) {
    const Value& limit = trail.runs().back().policy["limits"][name];
    budgets.push_back(
        format("{} {}", name, limit.is<std::string>() ? limit.text() : to_json(limit)));
  }
  Html rows = row("Namespaces", join(enforced.namespaces, ", "));
  rows += row("Filters", format("{}{}", enforced.seccomp ? "seccomp" : "none",
                                enforced.landlock ? ", Landlock" : ""));
  rows += row("Budgets", format("{}; cgroup {}", join(budgets, ", "), enforced.cgroup));
  rows += row("Identity", enforced.identity);
  rows += row("Files", format("{}, audited by {}", enforced.workspace, enforced.audit));
  return Html::of(
      "<dl>{}</dl><details class=more><summary>Policy {}</summary><p><code>{}</code></p></details>",
      rows, trail.result().digest.substr(0, 16),
      Html(trail.result().digest) += " " + to_json(trail.definition().policy));
}

// The timeline has no reads of files. The file tree shows those.
Html timeline_of(const Trail& trail) {
  struct Entry {
    int64_t time;
    const Finding* finding;
    const std::string* text;
  };
  std::vector<Entry> entries;
  for (const Trail::TimelineEvent& moment : trail.moments())
    entries.push_back({moment.time, nullptr, &moment.text});
  for (const Finding& finding : trail.findings()) {
    if (finding.kind < Kind::kFile || (finding.access & (store::use::kWrite | store::use::kDelete)))
      entries.push_back({finding.time, &finding, nullptr});
  }
  std::ranges::stable_sort(entries, {}, &Entry::time);
  const int64_t began = from_utc_text(trail.runs().front().result.created);
  std::vector<Html> rows(entries.size());
  for (size_t index = 0; index < std::min(entries.size(), kMostRows); ++index) {
    const auto [time, finding, text] = entries[index];
    const std::string verb = !finding                               ? "task"
                             : finding->kind != Kind::kFile         ? verb_of(*finding)
                             : finding->access & store::use::kWrite ? "wrote"
                                                                    : "deleted";
    const char* tint = !finding                                                          ? "good"
                       : finding->kind == Kind::kDenied                                  ? "bad"
                       : finding->kind == Kind::kFile || finding->kind == Kind::kPrivate ? "warn"
                                                                                         : "";
    rows[index] =
        Html::of("<p><small>{}</small>  {}{}</p>", format("{:>11}", seconds_text(time - began)),
                 tinted(tint, format("{:<10}", verb)),
                 shortened(finding ? description_of(*finding) : *text));
  }
  return listed(std::move(rows));
}

Html seal_of(const Trail& trail, const store::TaskRecord& record, const Context& context) {
  if (!store::has_ended(trail.result().status)) return tinted("warn", "none yet: the task is live");
  const std::string key = context.broker->public_key(context.home.state);
  const store::Verdict verdict = store::verify_task(record, key);
  if (!verdict.problems.empty()) return tinted("bad", "NOT whole: " + join(verdict.problems, "; "));
  return Html::of("{} <small>{} events, key <span title='{}'>{}</span></small>",
                  tinted("good", "whole and sealed"), std::to_string(verdict.events), key,
                  key.substr(0, 16));
}

Html page_of(const Trail& trail, const Html& seal, const Html& diff, const Html& definition) {
  Html links;
  Html sections;
  const auto add = [&](const char* id, const char* title, const char* kind, const Html& body) {
    links += Html::of("<a href='#{}'>{}</a>", id, title);
    sections +=
        Html::of("<section id={} class='{}'><h2>{}</h2><div class='{}'>{}</div></section>\n", id,
                 is_among("wide", kind) ? "wide" : "", title, is_among("list", kind) ? "list" : "",
                 body.empty() ? Html::of("<small>None.</small>") : body);
  };
  add("verdict", "Verdict", "", verdict_of(trail, seal));
  add("enforced", "Enforced", "", enforced_on(trail));
  if (!trail.result().checks.empty())
    add("evidence", "Evidence", definition.empty() ? "wide list" : "list",
        evidence_of(trail.result()));
  if (!definition.empty())
    add("definition", "Definition", trail.result().checks.empty() ? "wide list" : "list",
        definition);
  add("denials", "Denials and private files", "list",
      list_of(trail, {Kind::kDenied, Kind::kPrivate}));
  add("hosts", "Hosts", "list", list_of(trail, {Kind::kHost, Kind::kRequest}));
  add("memory", "Memory", "", memory_plot(trail));
  add("cpu", "CPU", "", cpu_plot(trail));
  add("programs", "Processes", "list", process_tree(trail));
  add("files", "Files", "list",
      trail.has_files() ? file_tree(trail)
                        : Html::of("<small>Not recorded at this level of audit.</small>"));
  if (const Html failed = list_of(trail, {Kind::kFailed}); !failed.empty())
    add("failed", "Failed attempts", "wide list", failed);
  add("timeline", "Timeline", "wide list", timeline_of(trail));
  add("diff", "Diff", "wide list", diff);

  const store::Result& task = trail.result();
  const char* tint = !store::has_ended(task.status) ? "warn"
                     : task.run_exit_code() == 0    ? "good"
                                                    : "bad";
  const std::string name = task.name.empty() ? task.id : format("{} ({})", task.name, task.id);
  return Html::of(
      "<title>Stockade task {}</title>\n<header><h1>{} "
      "{}</h1><p><code>{}</code></p><p>{}</p><nav>{}</nav></header>\n<main>{}</main>\n",
      name, tinted(tint, std::string(store::status_name(task.status))), name, task.command,
      task.reason, links, sections);
}

}  // namespace

ReportResult report_task(const Context& context, const ReportRequest& request) {
  const Tasks tasks(context);
  const store::TaskRecord record = tasks.find(request.task, Intent::kRead);
  tasks.state_of(record);
  const Trail trail(record, nullptr, request.omits_definition);
  const bool has_definition = trail.definition().harness && !request.omits_definition;
  return {record.id(),
          whole_page(page_of(trail, seal_of(trail, record, context), diff_of(context, record),
                             has_definition ? definition_of(trail, record) : Html()))};
}

}  // namespace stockade::engine
