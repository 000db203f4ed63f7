// eval, compare and stats.

#include <algorithm>
#include <map>
#include <ranges>

#include "base/console.h"
#include "base/error.h"
#include "base/format.h"
#include "base/json.h"
#include "base/value.h"
#include "cli/invocation.h"
#include "engine/context.h"
#include "engine/harnesses/approvals.h"
#include "engine/policy/lints.h"
#include "engine/tasks/tasks.h"
#include "lab/commands/commands.h"
#include "lab/dataset.h"
#include "lab/experiment.h"
#include "lab/report_files.h"
#include "lab/figure_text.h"
#include "lab/experiment_journal.h"
#include "lab/proposal.h"
#include "lab/proposer.h"
#include "lab/runner.h"
#include "lab/sealed_sets.h"
#include "lab/version_stats.h"
#include "policies/harness/form.h"
#include "store/result.h"

namespace stockade::lab {
namespace {

constexpr const char* kPhase = "cases";

// Returns whether every case has run.
bool report_on(const Ledger& ledger, const Exports& exports, const cli::Invocation& invocation) {
  const Value& opening = ledger.opening();
  const Value::Array& arms = opening["arms"].items();
  const std::vector<Tally> tallies = tallies_of(ledger, kPhase, arms.size());
  Value versions = Value::Array{};
  std::string text;
  for (size_t arm = 0; arm < arms.size(); ++arm) {
    Value version = arms[arm];
    if (arms.size() == 2) version.add("role", arm == 0 ? "A" : "B");
    version.add("dataset", opening["dataset"]);
    versions.push(tallies[arm].described(version));
    text += version_text(versions.items().back());
  }
  // An evaluation of one harness has that one's figures at the top too.
  Value report =
      arms.size() == 1 ? versions.items()[0] : Value(Object{{"dataset", opening["dataset"]}});
  report.set("id", ledger.id());
  report.set("complete", ledger.is_sealed());
  report.set("journal", ledger.path());
  report.set("versions", versions);
  if (arms.size() == 2) {
    report.set("comparison", comparison_of(tallies[0].paired_with(tallies[1])));
    text += comparison_text(report["comparison"]);
  }
  print(invocation.json ? to_indented_json(report) : text);
  exports.write(format("{} {}", arms.size() == 1 ? "Evaluation" : "Comparison", ledger.id()),
                report, &ledger);
  return ledger.is_sealed();
}

int evaluate(const std::vector<Arm>& arms, const std::string& dataset,
             const cli::Invocation& invocation, const engine::Context& context) {
  const Budget budget = Budget().under(invocation);
  const Dataset cases(dataset, context, invocation.quiet);
  const Exports exports(invocation, context);
  Experiment experiment(invocation, context, {arms.front().path, arms.back().path});

  Value described = Value::Array{};
  std::vector<const Arm*> chosen;
  Value key = Value::Array{cases.digest(), experiment.conditions()};
  for (const Arm& arm : arms) {
    Value version = arm.described();
    version.add("data_class", class_of_results(experiment.try_out(arm, cases, budget)));
    try {
      experiment.check_judged(arm, cases);
    } catch (const Error& error) {
      tell(error.at("warning"));
    }
    described.push(version);
    chosen.push_back(&arm);
    key.push(arm.harness.digest);
  }
  const SealedSets sealed(context);
  Ledger ledger =
      Ledger::take(context, Ledger::kEvaluations, to_byte_json(key),
                   invocation.has("--fresh") ? Ledger::Reuse::kNever : Ledger::Reuse::kUnlessSealed,
                   {{"arms", described},
                    {"dataset", cases.described()},
                    {"is_sealed_set", sealed.has_any_of(cases)}});
  if (const size_t use = sealed.count_use(cases, ledger.id()); use > 0)
    tell(format(
        "warning: a charter has sealed some of these cases, and this is their use number {}", use));
  Runner runner(context, ledger, budget);
  const size_t done = tallies_of(ledger, kPhase, arms.size())[0].cases();
  if (!invocation.quiet)
    tell(done > 0
             ? format("resuming evaluation {}, after {} of {} cases", ledger.id(), done,
                      cases.size())
             : format(
                   "evaluation {}, of {} cases; if it is interrupted, the same command resumes it",
                   ledger.id(), cases.size()));
  const std::vector<Tally> tallies = experiment.measure(runner, ledger, kPhase, chosen, cases);
  if (std::ranges::all_of(tallies, [&](const Tally& one) { return one.cases() == cases.size(); }))
    ledger.seal();
  if (report_on(ledger, exports, invocation)) return 0;
  tell(runner.why_unfinished());
  return store::kExitNo;
}

Arm arm_at(const std::string& path, const cli::Invocation& invocation,
           const engine::Context& context) {
  Arm arm{engine::read_harness(path, context.caller), path};
  if (!invocation.quiet) engine::warn_of(engine::slips_in_folder(arm.harness.folder));
  return arm;
}

std::string last_dataset_of(const Arm& arm, const engine::Context& context) {
  for (const Ledger& ledger : Ledger::all(context, Ledger::kEvaluations)) {
    if (!ledger.opening()["is_sealed_set"].flag() &&
        ledger.opening()["arms"].items()[0]["harness"].text() == arm.harness.agent["name"].text())
      return ledger.opening()["dataset"]["path"].text();
  }
  throw Error("no dataset is named, and the first harness has had none",
              "stockade compare A B DATASET");
}

// Each version on each dataset, in the order in which they are met.
class History {
 public:
  explicit History(std::string name) : name_(std::move(name)) {}

  // Null if it is of another harness.
  Tally* tally_for(const Value& arm, const Value& dataset) {
    if (!name_.empty() && arm["harness"].text() != name_) return nullptr;
    const std::string key =
        arm["digest"].text() + (dataset.is_null() ? "" : dataset["digest"].text());
    const auto [entry, is_new] = tallies_.try_emplace(key);
    if (is_new)
      order_.emplace_back(Object{{"harness", arm["harness"]},
                                 {"digest", arm["digest"]},
                                 {"model", arm["model"]},
                                 {"dataset", dataset}},
                          &entry->second);
    return &entry->second;
  }

  Value versions() const {
    Value all = Value::Array{};
    for (const auto& [version, tally] : order_) {
      if (tally->cases() > 0) all.push(tally->described(version));
    }
    return all;
  }

 private:
  std::string name_;
  std::map<std::string, Tally> tallies_;
  std::vector<std::pair<Value, const Tally*>> order_;
};

}  // namespace

int eval(const cli::Invocation& invocation, const engine::Context& context) {
  return evaluate({arm_at(invocation.operands[0], invocation, context)}, invocation.operands[1],
                  invocation, context);
}

int compare(const cli::Invocation& invocation, const engine::Context& context) {
  const std::vector<std::string>& words = invocation.operands;
  const Arm first = arm_at(words[0], invocation, context);

  const Arm second =
      engine::is_harness(words[1], context.caller)
          ? arm_at(words[1], invocation, context)
          : Arm{applied_to(first.harness, Proposals(context).find(words[1]), words[0]), words[0],
                first.harness.digest};
  if (!invocation.quiet &&
      !policies::is_same(first.harness.acceptance["checks"], second.harness.acceptance["checks"]))
    tell("warning: the two have different checks, so success does not mean the same for both");
  return evaluate({first, second}, words.size() > 2 ? words[2] : last_dataset_of(first, context),
                  invocation, context);
}

int stats(const cli::Invocation& invocation, const engine::Context& context) {
  const Exports exports(invocation, context);
  const std::string wanted = invocation.operands.empty() ? "" : invocation.operands[0];
  const bool is_folder = !wanted.empty() && engine::is_harness(wanted, context.caller);
  const std::vector<Ledger> ledgers = Ledger::all(context, Ledger::kEvaluations);
  History history(is_folder ? engine::read_harness(wanted, context.caller).agent["name"].text()
                            : wanted);
  for (const Ledger& ledger : std::views::reverse(ledgers)) {
    if (!is_folder &&
        (ledger.id() == wanted || (wanted == store::kLastLink && &ledger == ledgers.data()))) {
      report_on(ledger, exports, invocation);
      return 0;
    }
    const Value& opening = ledger.opening();
    ledger.each("ended", [&](const Value& ended) {
      const Value& arm = opening["arms"].items().at(ended["trial"]["arm"].as<size_t>());
      if (Tally* tally = history.tally_for(arm, opening["dataset"])) tally->add(ended);
    });
  }
  const std::vector<store::Result> tasks = engine::Tasks(context).list(false);
  for (const store::Result& task : std::views::reverse(tasks)) {
    if (task.harness.empty() || !store::has_ended(task.status) ||
        task.status == store::Status::kCheckpoint || task.labels.contains("evaluation") ||
        task.labels.contains("errand") || task.labels.contains("replay"))
      continue;
    if (Tally* tally =
            history.tally_for(Object{{"harness", task.harness}, {"digest", task.digest}}, {}))
      tally->add(task);
  }
  const Value report = Object{{"versions", history.versions()}};
  std::string text;
  for (const Value& version : report["versions"].items()) text += version_text(version);
  print(invocation.json ? to_indented_json(report) : text);
  if (text.empty() && !invocation.quiet)
    tell(wanted.empty() ? "no harness has run" : format("nothing is recorded of {}", wanted));
  exports.write("Versions", report, nullptr);
  return 0;
}

}  // namespace stockade::lab
