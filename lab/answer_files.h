#pragma once

#include <set>
#include <string>

#include "base/os/fd.h"
#include "engine/context.h"

namespace stockade::lab {

// The files of the host that are known to hold cases or their answers. Every later case is kept
// from them, and no report replaces a dataset.
class AnswerFiles {
 public:
  static constexpr const char* kDatasets = "datasets";
  static constexpr const char* kTables = "tables";

  explicit AnswerFiles(const engine::Context& context);

  void add(const char* kind, const std::string& path) const;
  std::set<std::string> of(
      const char* kind) const;  // The real paths of those that are still there.

 private:
  const Caller& caller_;
  Fd directory_;
};

}  // namespace stockade::lab
