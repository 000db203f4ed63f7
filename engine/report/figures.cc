#include "engine/report/figures.h"

#include <algorithm>
#include "base/clock.h"
#include "base/path.h"
#include "base/text.h"
#include "engine/audit/finding_text.h"

namespace stockade::engine {
namespace {

using Kind = Finding::Kind;

constexpr int kDeepest = 32;  // Deeper rows are drawn at this depth.
constexpr size_t kShownInFigure = 40;
constexpr size_t kMostEntries = 200'000;
constexpr size_t kLongestCommand = 2000;

Html branch(const Html& label, const std::vector<Html>& rows, bool is_open) {
  if (rows.empty()) return Html::of("<p>{}</p>", label);
  return Html::of("<details{}><summary>{}</summary><div class=tree>{}</div></details>",
                  is_open ? " open" : "", label, folded(rows, kShownInFigure));
}

Html left_out(size_t count) {
  if (count <= kMostEntries) return {};
  return Html::of("<p class=warn>{}</p>",
                  format("and {} more, which stockade audit lists", count - kMostEntries));
}

struct Lineage {
  const Finding* program;
  int depth;
  std::vector<const Lineage*> children;  // What it started, and what it became.
};

Html draw(const Lineage& process, int& room) {
  const bool is_open =
      (room -= static_cast<int>(std::min(kShownInFigure, process.children.size()))) >= 0;
  std::vector<Html> rows;
  rows.reserve(process.children.size());
  for (const Lineage* child : process.children) rows.push_back(draw(*child, room));
  std::string command = command_of(*process.program);
  if (command.size() > kLongestCommand) command = command.substr(0, kLongestCommand) + "...";
  const std::optional<pid_t> pid = process.program->pid;
  return branch(Html::of("<small>{}</small> <span title='{}'>{}</span>",
                         pid ? std::to_string(*pid) : "?", command, command.substr(0, 200)),
                rows, is_open);
}

struct Branch {
  std::map<std::string, Branch> within;
  store::use::Bits access = 0;
  std::string doubt;
  size_t count = 0;
  bool has_change = false;
  bool is_on_way = false;  // To the workspace.
};

Html draw(std::string name, const Branch& folder, int& room) {
  const Branch* end = &folder;
  for (; end->access == 0 && end->within.size() == 1; end = &end->within.begin()->second)
    name = join_path(name, end->within.begin()->first);
  const bool is_open =
      (end->has_change || end->is_on_way) &&
      (room -= static_cast<int>(std::min(kShownInFigure, end->within.size()))) >= 0;
  std::vector<Html> rows;
  for (const bool changed : {true, false}) {
    for (const auto& [inner_name, inner] : end->within) {
      if (inner.has_change == changed) rows.push_back(draw(inner_name, inner, room));
    }
  }
  const std::string access = join(store::use::names_of(end->access), ", ") + end->doubt;
  const Html mark =
      end->access & (store::use::kWrite | store::use::kDelete)
          ? Html::of("<b class=warn>{}</b>", access)
          : Html::of("<small>{}</small>", rows.empty() ? access : counted(end->count, "path"));
  return branch(Html::of("{} {}", name, mark), rows, is_open);
}

struct Point {
  int64_t time;
  double amount;
};

Html plot(const Trail& trail, const std::vector<Point>& points, const std::string& caption) {
  constexpr double kWidth = 1000;
  constexpr double kHeight = 100;
  if (points.size() < 2)
    return Html::of("<p>{}</p><p><small>It was too brief to plot, or had no cgroup.</small></p>",
                    caption);
  const int64_t began = from_utc_text(trail.runs().front().result.created);
  const auto span = static_cast<double>(std::max<int64_t>(1, points.back().time - began));
  const double most = std::max(1e-9, std::ranges::max(points, {}, &Point::amount).amount);
  std::string line = format("0,{} ", kHeight);
  for (const Point& point : points)
    line += format("{:.1f},{:.1f} ", kWidth * static_cast<double>(point.time - began) / span,
                   kHeight * (1 - (0.95 * point.amount / most)));
  return Html::of(
      "<p>{}</p><svg role=img aria-label='{}' viewBox='0 0 1000 100' "
      "preserveAspectRatio=none><polygon points='{} 1000,100'/><polyline points='{}'/></svg>"
      "<p class=axis><small>0 s</small><small>{}</small></p>",
      caption, caption, line, line, seconds_text(points.back().time - began));
}

}  // namespace

Html process_tree(const Trail& trail) {
  std::deque<Lineage> processes;
  std::map<std::optional<pid_t>, Lineage*> latest;
  std::vector<const Lineage*> tops;
  size_t count = 0;
  for (const Finding& program : trail.findings()) {
    if (program.kind != Kind::kProgram || ++count > kMostEntries) continue;
    const Value& parent_pid = program.details["parent"];
    auto above = latest.find(program.pid);
    if (above == latest.end() ||
        above->second->program->details["parent"].maybe<pid_t>() != parent_pid.maybe<pid_t>() ||
        parent_pid.maybe<pid_t>() == 1)
      above = latest.find(program.details["started_by"].maybe<pid_t>());
    Lineage* parent =
        above == latest.end() || above->second->depth == kDeepest ? nullptr : above->second;
    Lineage& process = processes.emplace_back(Lineage{&program, parent ? parent->depth + 1 : 0});
    (parent ? parent->children : tops).push_back(&process);
    if (program.pid) latest[program.pid] = &process;
  }
  int room = 200;
  std::vector<Html> rows;
  rows.reserve(tops.size());
  for (const Lineage* top : tops) rows.push_back(draw(*top, room));
  return folded(rows, kShownInFigure) += left_out(count);
}

Html file_tree(const Trail& trail) {
  Branch root;
  size_t count = 0;
  const std::string& workspace = trail.definition().workspace_target;
  for (const Finding& file : trail.findings()) {
    const bool is_change = (file.access & (store::use::kWrite | store::use::kDelete)) != 0;
    if (file.kind != Kind::kFile || ++count > kMostEntries) continue;
    Branch* folder = &root;
    std::string_view rest = file.subject;
    for (int depth = 0;; ++depth) {
      ++folder->count;
      folder->has_change = folder->has_change || is_change;
      folder->is_on_way =
          depth == 0 ||
          path_within(workspace, file.subject.substr(0, file.subject.size() - rest.size()));
      if (rest.size() <= 1) break;
      const size_t end = depth == kDeepest ? rest.size() : std::min(rest.size(), rest.find('/', 1));
      folder = &folder->within[std::string(rest.substr(1, end - 1))];
      rest.remove_prefix(end);
    }
    folder->access = file.access;
    folder->doubt = doubt_of(file);
  }
  int room = 200;
  return count == 0 ? Html() : draw("/", root, room) += left_out(count);
}

Html memory_plot(const Trail& trail) {
  std::vector<Point> points;
  for (const Trail::Sample& sample : trail.samples())
    points.push_back({sample.time, static_cast<double>(sample.memory_bytes)});
  uint64_t peak = 0;
  for (const Trail::Run& run : trail.runs())
    peak = std::max(peak, run.result.usage.peak_memory_bytes.value_or(0));
  for (const Trail::Sample& sample : trail.samples()) peak = std::max(peak, sample.memory_bytes);
  return plot(trail, points, peak ? size_text(peak) + " at most" : "Not measured");
}

Html cpu_plot(const Trail& trail) {
  std::vector<Point> points;
  double most = 0;
  Trail::Sample last{from_utc_text(trail.runs().front().result.created), 0, 0};
  for (const Trail::Sample& sample : trail.samples()) {
    const uint64_t used =
        sample.cpu_ms -
        (sample.cpu_ms >= last.cpu_ms ? last.cpu_ms : 0);  // Each run counts from 0.
    points.push_back(
        {sample.time, static_cast<double>(used) * 1e6 /
                          static_cast<double>(std::max<int64_t>(1, sample.time - last.time))});
    most = std::max(most, points.back().amount);
    last = sample;
  }
  uint64_t total = 0;
  for (const Trail::Run& run : trail.runs()) total += run.result.usage.cpu_ms;
  const std::string used =
      seconds_text(static_cast<int64_t>(std::max(total, last.cpu_ms)) * 1'000'000) + " in all";
  return plot(trail, points, most > 0 ? format("{}; {:.2f} processors at most", used, most) : used);
}

}  // namespace stockade::engine
