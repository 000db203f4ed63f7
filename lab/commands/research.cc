// research: runs a ResearchProgram, and reports on it.

#include <algorithm>
#include <optional>

#include "base/console.h"
#include "base/error.h"
#include "base/format.h"
#include "base/json.h"
#include "base/value.h"
#include "engine/context.h"
#include "lab/charter.h"
#include "lab/commands/commands.h"
#include "lab/commands/options.h"
#include "lab/figure_text.h"
#include "lab/proposal.h"
#include "lab/report_files.h"
#include "lab/research_program.h"
#include "store/result.h"

namespace stockade::lab {
namespace {

std::string research_text(const Value& report) {
  std::string text;
  for (const Value& candidate : report["candidates"].items()) {
    const Value& sealed = candidate["confirmation"];
    if (sealed.is_null()) continue;
    for (const Value& version : sealed["versions"].items()) text += version_text(version);
    const Value& comparison = sealed["comparison"];
    text += format(
        "{} {} the charter's evidence: a gain of {} points, with a one-sided p of {:.2g} against "
        "{:.2g}.\n",
        candidate["name"].text(), sealed["met"].flag() ? "meets" : "does not meet",
        points(comparison["difference"].number()), comparison["p_value_of_gain"].number(),
        sealed["threshold"].number());
  }
  if (text.empty() && report["complete"].flag())
    text = "No candidate did better on the development set.\n";
  text += format("Spent: {}. Uses of the sealed set, by all programs: {}.\n",
                 cost_in(report, "cost"), report["sealed_uses"].integer());
  if (report["proposal"].is_null()) return text;
  return text + format("Proposal {} is {}.\n", report["proposal"].text(),
                       report["proposal_status"].text());
}

// Adds the runs on the sealed set to the report's versions, so that they are plotted too.
Value for_plots(Value report) {
  Value::Array versions = report["versions"].items();
  for (const Value& candidate : Value::Array(report["candidates"].items())) {
    const Value& sealed = candidate["confirmation"];
    if (sealed.is_null()) continue;
    std::ranges::copy(sealed["versions"].items(), std::back_inserter(versions));
    report.set("comparison", sealed["comparison"]);
    report.set("compared",
               format("on the sealed set: the baseline, and {} as B", candidate["name"].text()));
  }
  report.set("versions", versions);
  return report;
}

}  // namespace

int research_command(const protocol::CommandLine& line, const engine::Context& context) {
  const Charter charter = Charter::read(line.operands[1], context.caller);
  const bool applies_winner = line.has("--yes");
  ResearchProgram program(line.operands[0], charter, overridden_budget(charter.budget, line),
                          experiment_options(line), context);
  const ReportFiles report_files(line.values("--report"), context);
  Value report = program.run();
  const bool is_met = report["evidence_met"].flag();
  std::optional<Error> failure;
  try {
    const Proposals proposals(context);
    if (is_met && applies_winner)
      proposals.apply_or_revert(proposals.find(report["proposal"].text()), false, {});
  } catch (const Error& error) {
    failure = error.at("it was not promoted");
  }
  report.set("promoted", is_met && applies_winner && !failure);
  if (is_met)
    report.set("proposal_status", Proposals(context).find(report["proposal"].text())["status"]);
  print(line.json ? to_indented_json(report) : research_text(report));
  report_files.write("Research " + report["id"].text(), for_plots(report), nullptr);
  if (!report["complete"].flag()) failure = program.runner().why_unfinished();
  if (failure) tell(*failure);
  if (is_met && !applies_winner && !line.quiet)
    tell(format("nothing has changed yet; see stockade proposals show {0}, and then apply {0}",
                report["proposal"].text()));
  return is_met && !failure ? 0 : store::kExitNo;
}

}  // namespace stockade::lab
