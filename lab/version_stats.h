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

// The kind of a task's failure, such as verify_failed or limit:turns. Empty if it passed.
std::string failure_of(const store::Result& result);

// How one version of a harness has done.
class VersionStats {
 public:
  void add(const Value& ended);  // An event of a ledger.
  void add(const store::Result& task);

  uint64_t cases() const { return times_.size(); }
  uint64_t passed() const { return passed_; }
  double cost() const { return cost_; }
  // Whether that case passed; empty if it has not run.
  std::optional<bool> outcome_of(size_t index) const;
  Pairs paired_with(const VersionStats& second) const;  // Over the cases that both have run.

  // The members of `version`, and the figures.
  Value described(Value version) const;

 private:
  uint64_t passed_ = 0;
  uint64_t tokens_ = 0;
  double cost_ = 0;
  std::vector<uint32_t> times_;
  std::vector<std::optional<bool>> outcomes_;
  std::map<std::string, uint64_t> failures_;
  std::map<std::string, uint64_t> failed_checks_;
};

// One for each arm of that phase of a ledger.
std::vector<VersionStats> stats_in(const ExperimentJournal& journal, const std::string& phase, size_t arms);

Value comparison_of(const Pairs& pairs);

}  // namespace stockade::lab
