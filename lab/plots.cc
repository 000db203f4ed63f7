#include "lab/plots.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "base/format.h"
#include "base/json.h"
#include "base/text.h"
#include "engine/report/html.h"
#include "lab/figure_text.h"

namespace stockade::lab {
namespace {

// A dot on a scale, with a bar over the range from `from` to `to`.
struct PlotMark {
  double at;
  double from;
  double to;
  std::string text;
};

engine::Html plotted(const std::string& label, const PlotMark& mark, double least, double most) {
  const auto x = [&](double value) {
    return format("{:.2f}%", 1 + (98 * (value - least) / std::max(most - least, 1e-12)));
  };
  return engine::Html::of(
      "<div class=axis><small>{}</small><span style=white-space:nowrap>{}</span></div>"
      "<svg style=height:1.3rem;margin-bottom:.6rem role=img aria-label='{}'>"
      "<line x1={} x2={} y1=0 y2=100% stroke=var(--dim) />"
      "<line x1={} x2={} y1=50% y2=50% stroke=var(--cool) stroke-width=6 stroke-opacity=.35 />"
      "<circle cx={} cy=50% r=5 fill=var(--cool) /></svg>",
      label, mark.text, mark.text, x(0), x(0), x(mark.from), x(mark.to), x(mark.at));
}

// With no `most`, the scale ends at the largest mark.
engine::Html chart(const char* title, const Value::Array& versions,
                   const std::function<PlotMark(const Value&)>& mark_of,
                   std::string (*spell)(double), double most = 0) {
  for (const Value& version : versions) most = std::max(most, mark_of(version).to);
  engine::Html rows;
  for (const Value& version : versions)
    rows += plotted(label_of(version), mark_of(version), 0, most);
  return engine::Html::of(
      "<section><h2>{}</h2>{}<div class=axis><small>0</small><small>{}</small></div></section>",
      title, rows, spell(most));
}

PlotMark success_of(const Value& version) {
  const double rate = version["success_rate"].number();
  const Value::Array& interval = version["interval"].items();
  return {rate, interval[0].number(), interval[1].number(),
          format("{} of {}", percent(rate), version["cases"].integer())};
}

PlotMark cost_of(const Value& version) {
  const double cost = version["mean_cost"].number();
  return {cost, 0, cost, cost_in(version, "mean_cost")};
}

PlotMark time_of(const Value& version) {
  const double median = version["median_ms"].number();
  const double slow = version["p95_ms"].number();
  return {median, median, slow, format("{}; {}", seconds(median), seconds(slow))};
}

engine::Html failures_of(const Value::Array& versions) {
  engine::Html rows;
  for (const Value& version : versions) {
    if (!version["failures"].members().empty())
      rows += engine::Html::of("<p>{}</p>", label_of(version));
    for (const auto& [list, lead] :
         {std::pair("failures", ""), std::pair("failed_checks", "check: ")}) {
      for (const auto& [kind, count] : version[list].members())
        rows += plotted(lead + kind, {count.number(), 0, count.number(), to_json(count)}, 0,
                        version["cases"].number());
    }
  }
  return engine::Html::of("<section><h2>Kinds of failure</h2>{}</section>",
                          rows.empty() ? engine::Html("None.") : rows);
}

engine::Html difference_of(const Value& comparison, const Value& of_what) {
  const Value::Array& interval = comparison["interval"].items();
  const double gain = comparison["difference"].number();
  const double reach =
      1.1 * std::max(std::abs(interval[0].number()), std::abs(interval[1].number()));
  engine::Html lines;
  const std::string text = comparison_text(comparison);
  for (const std::string_view line : split(text, '\n'))
    lines += engine::Html::of("<p>{}</p>", line);
  return engine::Html::of(
      "<section class=wide><h2>Paired difference {}</h2>{}{}</section>",
      of_what.is_null() ? "" : of_what.text(),
      plotted("B less A, against no difference",
              {gain, interval[0].number(), interval[1].number(), points(gain) + " points"}, -reach,
              reach),
      lines);
}

}  // namespace

std::string plot_page(const std::string& title, const Value& report) {
  const Value::Array& versions = report["versions"].items();
  engine::Html sections = report["comparison"].is_null()
                              ? engine::Html()
                              : difference_of(report["comparison"], report["compared"]);
  sections += chart("Success, with its 95% interval", versions, success_of, percent, 1);
  sections += chart("Cost of a case", versions, cost_of, dollars);
  sections += chart("Time: median, and 95th percentile", versions, time_of, seconds);
  sections += failures_of(versions);
  const bool is_partial = report.find("complete") && !report["complete"].flag();
  return engine::whole_page(engine::Html::of(
      "<title>{}</title><header><h1>{}</h1><p class=warn>{}</p></header><main>{}</main>", title,
      title, is_partial ? "Not every case has run." : "", sections));
}

}  // namespace stockade::lab
