#pragma once

#include <string>
#include <vector>

#include "base/value.h"
#include "engine/context.h"
#include "lab/experiment_journal.h"

namespace stockade::lab {

// The files that --report names: a page of plots (.html), or a table (.csv or .jsonl).
class ReportFiles {
 public:
  // Throws, before anything is spent, if a path cannot be written or would overwrite a dataset.
  ReportFiles(std::vector<std::string> paths, const engine::Context& context);

  // A table has a row for each case in `journal`, or with no journal for each version in `report`.
  void write(const std::string& title, const Value& report, const ExperimentJournal* journal) const;

 private:
  const engine::Context& context_;
  std::vector<std::string> paths_;
};

}  // namespace stockade::lab
