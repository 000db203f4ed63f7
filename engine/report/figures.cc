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

Html tree_node(const Html& label, const std::vector<Html>& rows, bool is_open) {
  if (rows.empty()) return Html::of("<p>{}</p>", label);
  return Html::of("<details{}><summary>{}</summary><div class=tree>{}</div></details>",
                  is_open ? " open" : "", label, folded(rows, kShownInFigure));
}

Html left_out(size_t count) {
  if (count <= kMostEntries) return {};
  return Html::of("<p class=warn>{}</p>",
                  format("and {} more, which stockade audit lists", count - kMostEntries));
}

struct ProcessNode {
  const Finding* program;
  int depth;
  std::vector<const ProcessNode*> children;  // The programs that it started or executed.
};

Html draw(const ProcessNode& process, int& open_rows_left) {
  const bool is_open =
      (open_rows_left -= static_cast<int>(std::min(kShownInFigure, process.children.size()))) >= 0;
  std::vector<Html> rows;
  rows.reserve(process.children.size());
  for (const ProcessNode* child : process.children) rows.push_back(draw(*child, open_rows_left));
  std::string command = command_of(*process.program);
  if (command.size() > kLongestCommand) command = command.substr(0, kLongestCommand) + "...";
  const std::optional<pid_t> pid = process.program->pid;
  return tree_node(Html::of("<small>{}</small> <span title='{}'>{}</span>",
                            pid ? std::to_string(*pid) : "?", command, command.substr(0, 200)),
                   rows, is_open);
}

struct PathNode {
  std::map<std::string, PathNode> children;
  store::use::Bits access = 0;
  std::string doubt;
  size_t count = 0;
  bool has_change = false;
  bool leads_to_workspace = false;
};

Html draw(std::string name, const PathNode& folder, int& open_rows_left) {
  const PathNode* end = &folder;
  for (; end->access == 0 && end->children.size() == 1; end = &end->children.begin()->second)
    name = join_path(name, end->children.begin()->first);
  const bool is_open =
      (end->has_change || end->leads_to_workspace) &&
      (open_rows_left -= static_cast<int>(std::min(kShownInFigure, end->children.size()))) >= 0;
  std::vector<Html> rows;
  for (const bool changed : {true, false}) {
    for (const auto& [inner_name, inner] : end->children) {
      if (inner.has_change == changed) rows.push_back(draw(inner_name, inner, open_rows_left));
    }
  }
  const std::string access = join(store::use::names_of(end->access), ", ") + end->doubt;
  const Html mark =
      end->access & (store::use::kWrite | store::use::kDelete)
          ? Html::of("<b class=warn>{}</b>", access)
          : Html::of("<small>{}</small>", rows.empty() ? access : counted(end->count, "path"));
  return tree_node(Html::of("{} {}", name, mark), rows, is_open);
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
  std::deque<ProcessNode> processes;
  std::map<std::optional<pid_t>, ProcessNode*> latest;
  std::vector<const ProcessNode*> tops;
  size_t count = 0;
  for (const Finding& program : trail.findings()) {
    if (program.kind != Kind::kProgram || ++count > kMostEntries) continue;
    const Value& parent_pid = program.details["parent"];
    auto above = latest.find(program.pid);
    if (above == latest.end() ||
        above->second->program->details["parent"].maybe<pid_t>() != parent_pid.maybe<pid_t>() ||
        parent_pid.maybe<pid_t>() == 1)
      above = latest.find(program.details["started_by"].maybe<pid_t>());
    ProcessNode* parent =
        above == latest.end() || above->second->depth == kDeepest ? nullptr : above->second;
    ProcessNode& process =
        processes.emplace_back(ProcessNode{&program, parent ? parent->depth + 1 : 0});
    std::vector<const ProcessNode*>& siblings = parent ? parent->children : tops;
    siblings.push_back(&process);
    if (program.pid) latest[program.pid] = &process;
  }
  int open_rows_left = 200;
  std::vector<Html> rows;
  rows.reserve(tops.size());
  for (const ProcessNode* top : tops) rows.push_back(draw(*top, open_rows_left));
  return folded(rows, kShownInFigure) += left_out(count);
}

Html file_tree(const Trail& trail) {
  PathNode root;
  size_t count = 0;
  const std::string& workspace = trail.definition().workspace_target;
  for (const Finding& file : trail.findings()) {
    const bool is_change = (file.access & (store::use::kWrite | store::use::kDelete)) != 0;
    if (file.kind != Kind::kFile || ++count > kMostEntries) continue;
    PathNode* folder = &root;
    std::string_view rest = file.subject;
    for (int depth = 0;; ++depth) {
      ++folder->count;
      folder->has_change = folder->has_change || is_change;
      folder->leads_to_workspace =
          depth == 0 ||
          path_within(workspace, file.subject.substr(0, file.subject.size() - rest.size()));
      if (rest.size() <= 1) break;
      const size_t end = depth == kDeepest ? rest.size() : std::min(rest.size(), rest.find('/', 1));
      folder = &folder->children[std::string(rest.substr(1, end - 1))];
      rest.remove_prefix(end);
    }
    folder->access = file.access;
    folder->doubt = doubt_of(file);
  }
  int open_rows_left = 200;
  return count == 0 ? Html() : draw("/", root, open_rows_left) += left_out(count);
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
    // Each run counts its CPU time from 0.
    const uint64_t used = sample.cpu_ms - (sample.cpu_ms >= last.cpu_ms ? last.cpu_ms : 0);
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
