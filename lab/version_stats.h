#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/value.h"
#include "lab/experiment_journal.h"
#include "lab/statistics.h"
#include "store/result.h"

namespace stockade::lab {

// Returns the kind of a task's failure, such as verify_failed or limit:turns, or "" if it passed.
std::string failure_of(const store::Result& result);

// Adds up the outcomes of one version of a harness: its successes, failures, cost and time.
class VersionStats {
 public:
  void add(const Value& ended);  // An "ended" event of an ExperimentJournal.
  void add(const store::Result& task);

  uint64_t cases() const { return times_.size(); }
  uint64_t passed() const { return passed_; }
  double cost() const { return cost_; }
  // Returns whether the case with that index passed, or nothing if it has not run.
  std::optional<bool> outcome_of(size_t index) const;
  Pairs paired_with(const VersionStats& second) const;

  // Returns `version` with the figures added as members.
  Value described(Value version) const;

 private:
  uint64_t passed_ = 0;
  uint64_t tokens_ = 0;
  double cost_ = 0;
  bool is_priced_ = true;
  std::vector<uint32_t> times_;
  std::vector<std::optional<bool>> outcomes_;
  std::map<std::string, uint64_t> failures_;
  std::map<std::string, uint64_t> failed_checks_;
};

// Returns the figures of each of the `arms` versions in that phase of a journal.
std::vector<VersionStats> stats_in(const ExperimentJournal& journal, const std::string& phase,
                                   size_t arms);

// Returns the counts, the difference, its interval and the p-values, as reports hold them.
Value comparison_of(const Pairs& pairs);

}  // namespace stockade::lab
