#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <list>
#include <optional>
#include <string>
#include <vector>

#include "engine/workspace/comparison.h"
#include "engine/workspace/conflicts.h"
#include "engine/workspace/git_plan.h"
#include "engine/workspace/review.h"
#include "store/files/baseline.h"

namespace stockade::engine {

// What an apply does where the host and the task have both changed a file.
enum class Merging : uint8_t {
  kClean,    // It merges, unless that gives a conflict.
  kMarkers,  // It also writes the conflicts, with markers.
  kNever,    // It reports a conflict.
};

// All that an apply of the chosen changes would write, given the host as it is now.
struct ApplyPlan {
  struct Write {
    const ChangeSet::Item* item;
    std::optional<struct stat> present;  // The host's file that is replaced or removed.
    // Set if a merge made `item`. Without bytes(), the source has the content.
    const store::Merge::Write* merged = nullptr;

    const std::string* bytes() const {
      return merged && !merged->is_from_source ? &merged->bytes : nullptr;
    }
  };

  ApplyPlan() = default;
  ApplyPlan(ApplyPlan&&) = default;  // A copy would point into the original.
  ApplyPlan& operator=(ApplyPlan&&) = default;
  ~ApplyPlan() = default;

  void add(GitPlan of_git, Merging merging);  // With its conflicts.

  std::vector<Write> writes;                 // A directory comes before its contents.
  std::vector<const ChangeSet::Item*> done;  // The changes that the host has already.
  std::vector<std::string>
      left;  // Those of `done` that the host has edited since they were written.
  store::Merges merges;
  std::list<ChangeSet::Item> items_of_merges;
  GitPlan git;

  std::vector<Conflict> conflicts;  // If there are any, nothing may be written.
  std::vector<Conflict> marked;     // The conflicts that the writes leave for the user to resolve.
  bool leaves_changes = false;      // For a marked conflict, the host keeps its own version.
};

struct FileOptions {
  Merging merging = Merging::kClean;
  ItemFilter includes = [](const ChangeSet::Item&) { return true; };
  store::Merges more;  // Writes that git has decided. They take the place of their items.
};

// These write nothing. If an earlier apply was cut short in a merge, the plan finishes that merge.
ApplyPlan plan_files(const ChangeSet& changes, const store::Baseline& baseline,
                     const FileOptions& options);
ApplyPlan plan_apply(const Review& review, Merging merging);

}  // namespace stockade::engine
