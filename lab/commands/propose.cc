// propose and proposals.

#include <algorithm>
#include <optional>

#include "base/console.h"
#include "base/error.h"
#include "base/format.h"
#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "base/value.h"
#include "engine/context.h"
#include "engine/harnesses/approvals.h"
#include "lab/commands/commands.h"
#include "lab/commands/options.h"
#include "lab/experiment_journal.h"
#include "lab/figure_text.h"
#include "lab/gate.h"
#include "lab/harness_editor.h"
#include "lab/patch.h"
#include "lab/proposal.h"
#include "lab/proposer.h"
#include "lab/unattended_task.h"
#include "lab/version_stats.h"
#include "policies/harness/harness.h"
#include "store/result.h"

namespace stockade::lab {
namespace {

// What the caller may choose about a model's patch.
struct AskOptions {
  std::optional<std::string> provider;
  std::optional<std::string> model;
  std::optional<std::string> goal;
  ModelJobOptions job;
};

// Asks a model for a patch, from the harness's latest evaluation that has failures to show.
Object ask_model(const policies::Harness& harness, const AskOptions& options,
                 const engine::Context& context) {
  const Gate gate(harness);

  for (const ExperimentJournal& journal :
       ExperimentJournal::all(context, ExperimentJournal::kEvaluations)) {
    const Value::Array& arms = journal.opening()["arms"].items();
    const auto arm = std::ranges::find(arms, harness.digest,
                                       [](const Value& one) { return one["digest"].text(); });
    if (arm == arms.end()) continue;
    const Proposer proposer(context, harness, options.provider, options.model,
                            (*arm)["data_class"].text(), options.job);
    const Value failures = proposer.failures_in(journal, "cases", arm - arms.begin());
    if (failures.items().empty()) continue;
    context.notify({.text = format("asking for a patch, from {} failures of evaluation {}",
                                   failures.items().size(), journal.id()),
                    .show = engine::Notice::Show::kUnlessQuiet});
    const store::Result result =
        run_to_end(context, proposer.plan(gate, {{"goal", options.goal}, {"failures", failures}}));
    if (!failure_of(result).empty())
      throw Error(format("the proposer gave no patch: {}", result.reason),
                  result.id.empty() ? result.cure : "see stockade logs " + result.id);
    const Proposer::Suggestion suggestion = Proposer::suggestion_in(result.output.value_or(""));
    return {{"patch", suggestion.patch},
            {"reason", suggestion.reason},
            {"evaluation", journal.id()},
            {"task", result.id}};
  }
  throw Error("no failure of the harness as it now is has been measured, but on sealed cases",
              "run stockade eval first, or give --patch FILE");
}

int list_proposals(const std::vector<std::string>& names, bool as_json,
                   const engine::Context& context) {
  std::string name = names.empty() ? "" : names[0];
  if (!name.empty() && engine::is_harness(name, context.caller))
    name = engine::read_harness(name, context.caller).agent["name"].text();
  Value all = Value::Array{};
  std::string table;
  for (const Value& proposal : Proposals(context).all()) {
    if (!name.empty() && proposal["harness"].text() != name) continue;
    all.push(shown(proposal));
    std::vector<std::string> fields;
    for (const Value& change : proposal["changes"].items())
      fields.push_back(change["field"].text());
    table += format("{}  {}  {:<8}  {}  {}\n", proposal["id"].text(),
                    proposal["time"].text().substr(0, 10), proposal["status"].text(),
                    proposal["harness"].text(), printable(join(fields, ", ")));
  }
  print(as_json ? to_indented_json(Object{{"proposals", all}}) : table);
  return 0;
}

std::string proposal_text(const Value& proposal) {
  std::string text = format("proposal {}, {}, for {}\nfrom {}\nto   {}\n", proposal["id"].text(),
                            proposal["status"].text(), printable(proposal["path"].text()),
                            proposal["base"].text(), proposal["digest"].text());
  if (!proposal["reason"].text().empty())
    text += format("reason: {}\n", printable(proposal["reason"].text()));
  text += changes_text(proposal);
  if (proposal.find("evidence"))
    text += "On the sealed set, with this as B:\n" + comparison_text(proposal["evidence"]);
  return text;
}

}  // namespace

int propose_command(const protocol::CommandLine& line, const engine::Context& context) {
  const std::string path = normal_path(line.operands[0]);
  const policies::Harness baseline = engine::read_harness(path, context.caller);
  const std::optional<std::string> file = line.value("--patch");
  for (const char* flag : {"--provider", "--model", "--goal", "--cost", "--confinement"}) {
    if (file && line.has(flag))
      throw Error(format("{} is for a model's patch", flag), "leave off that, or --patch");
  }
  const AskOptions asked{line.value("--provider"), line.value("--model"), line.value("--goal"),
                         model_job_options(line)};
  Value suggestion = file ? Object() : ask_model(baseline, asked, context);
  Value proposal;
  try {
    if (file) {
      suggestion = Object{{"patch", read_patch(*file, context.caller)}, {"reason", ""}};
    } else {
      Proposer::check_reads_nothing(suggestion["patch"]);
    }
    if (line.has("--reason")) suggestion.set("reason", *line.value("--reason"));
    const policies::Harness candidate = patched_harness(baseline.folder, suggestion["patch"], path);
    Gate(baseline).admit(candidate);
    check_still_runs(baseline.folder, candidate, context);
    proposal = Proposals(context).add(baseline, candidate, path, suggestion.members());
  } catch (const Error& error) {
    return report_rejection(error, line.json);
  }
  const std::string& id = proposal["id"].text();
  print(line.json ? to_indented_json(shown(proposal)) : id + "\n");
  if (!line.quiet)
    tell(
        format("nothing has changed yet; see stockade proposals show {0}, and then apply {0}", id));
  return 0;
}

int proposals_command(const protocol::CommandLine& line, const engine::Context& context) {
  std::vector<std::string> words = line.operands;
  const std::string act =
      !words.empty() && is_among(words[0], "list show apply revert") ? words[0] : "";
  if (!act.empty()) words.erase(words.begin());
  const bool lists = act.empty() || act == "list";
  if (lists ? words.size() > 1 : words.empty() || (act == "show" && words.size() > 1))
    throw Error("the operands do not fit", format("stockade proposals {}", line.usage));
  if (lists) return list_proposals(words, line.json, context);
  const Proposals proposals(context);
  Value proposal = proposals.find(words[0], act == "show");
  if (act == "show") {
    print(line.json ? to_indented_json(shown(proposal)) : proposal_text(proposal));
    return 0;
  }
  try {
    proposal = proposals.apply_or_revert(proposal, act == "revert",
                                         words.size() > 1 ? std::optional(words[1]) : std::nullopt);
  } catch (const Error& error) {
    return report_rejection(error, line.json);
  }
  print(line.json ? to_indented_json(shown(proposal))
                  : proposal[act == "revert" ? "base" : "digest"].text() + "\n");
  return 0;
}

}  // namespace stockade::lab
