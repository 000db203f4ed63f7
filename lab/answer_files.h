#pragma once

#include <set>
#include <string>

#include "base/os/caller.h"
#include "base/os/fd.h"
#include "engine/context.h"

namespace stockade::lab {

// The list, kept in the state directory, of the host's files that hold cases or their answers.
// Experiments hide those files from their tasks, and no report may overwrite a dataset.
class AnswerFiles {
 public:
  // The two kinds of file: datasets that have been read, and tables that --report has written.
  static constexpr const char* kDatasets = "datasets";
  static constexpr const char* kTables = "tables";

  explicit AnswerFiles(const engine::Context& context);

  void add(const char* kind, const std::string& path) const;
  // Returns the real paths of the listed files that still exist.
  std::set<std::string> of(const char* kind) const;

 private:
  const Caller& caller_;
  Fd directory_;
};

}  // namespace stockade::lab
