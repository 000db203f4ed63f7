#pragma once

#include <vector>

#include "engine/scratch_directory.h"
#include "engine/workspace/apply_history.h"
#include "engine/workspace/apply_plan.h"

namespace stockade::engine {

// The changes that take an apply back. The source is what the apply replaced, and each change is
// measured from what the apply wrote. So edits since then are merged, as an apply would merge them.
class Reversal : public ChangeSet {
 public:
  // `attempts` are the parts of one apply, newest first. They must outlive this object.
  Reversal(const Context& context, store::Definition definition,
           const std::vector<KeptApply>& attempts);

  const store::View& base_view(const store::Change&) const override { return *nothing_; }
  std::optional<std::string> bytes_of(const store::Content& content) const override;

  ApplyPlan plan() const;  // Writes nothing.

 private:
  void add_file(const std::string& host_path, const KeptApply::File& file);
  void restore(const store::Change& change) const;
  bool read(const std::string& digest, const std::function<void(std::string_view)>& take) const;
  void plan_repository(const KeptApply::Git& kept, GitPlan& git) const;

  const std::vector<KeptApply>& attempts_;
  const ApplyHistory history_;
  const ScratchDirectory scratch_;
  std::optional<store::View> nothing_;
  std::vector<Conflict> not_kept_;
};

}  // namespace stockade::engine
