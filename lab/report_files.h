#pragma once

#include <string>
#include <vector>

#include "base/value.h"
#include "cli/invocation.h"
#include "lab/experiment_journal.h"

namespace stockade::lab {

// The files of --report: a page of plots, or a table with a row for each case.
class ReportFiles {
 public:
  // Refuses now what could not be written later, and what has been read as a dataset.
  ReportFiles(const cli::Invocation& invocation, const engine::Context& context);

  // Without a ledger, a table's rows are the report's versions.
  void write(const std::string& title, const Value& report, const ExperimentJournal* journal) const;

 private:
  const engine::Context& context_;
  std::vector<std::string> paths_;
};

}  // namespace stockade::lab
