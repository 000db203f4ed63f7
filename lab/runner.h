#pragma once

#include <chrono>
#include <functional>
#include <list>
#include <optional>
#include <string>

#include <set>
#include "base/value.h"
#include "cli/invocation.h"
#include "engine/context.h"
#include "engine/run/run_plan.h"
#include "lab/experiment_journal.h"
#include "lab/unattended_task.h"
#include "policies/units.h"
#include "store/result.h"

namespace stockade::lab {

struct Budget {
  size_t jobs = 4;
  std::optional<double> cost;              // Of all that the ledger holds.
  std::optional<policies::Duration> time;  // Of this process. Past it, no task begins.

  // With what --jobs, --budget and --budget-time give in place of its own.
  Budget under(const cli::Invocation& invocation) const;
};

// Runs tasks side by side, and records in a ledger how each came out. A task's whole ceiling on
// cost is set aside while it runs, so no moment's spending is over the budget.
class Runner {
 public:
  // What becomes of a case whose provider was not to be had.
  enum class Outages : uint8_t { kCount, kTryOnceMore };

  // Takes in the tasks that an interrupted process left.
  Runner(const engine::Context& context, ExperimentJournal& journal, const Budget& budget,
         Outages outages = Outages::kCount);

  // Waits for room, and starts it, unless the budget is spent. The members of `tag` are in its
  // events; `expected` among them is the answer that it must give.
  void submit(engine::RunPlan plan, Object tag);
  void drain();

  double spent() const { return spent_; }
  bool is_spent() const { return is_spent_; }
  Error why_unfinished() const;  // For when a task that was wanted has no outcome.

  std::function<void(const Value& ended)> on_end;

 private:
  struct Running {
    UnattendedTask trial;
    Value tag;
  };

  double left() const;
  void await_one();
  void record(const Value& tag, const store::Result& result);

  const engine::Context& context_;
  ExperimentJournal& journal_;
  Budget budget_;
  Outages outages_;
  std::set<std::string> retried_cases_;  // The cases that an outage has hit.
  std::chrono::steady_clock::time_point began_ = std::chrono::steady_clock::now();
  std::list<Running> running_;
  double spent_ = 0;
  bool is_spent_ = false;
};

// The most that a task of this policy can cost, if it has a ceiling.
double ceiling_of(const policies::Policy& policy);

// A text's start, short enough to keep for every case.
std::string excerpt(const std::string& text);

}  // namespace stockade::lab
