#pragma once

#include <cstdint>
#include <string>

#include "store/store.h"

// Tells whether an ended task holds the only copy of some work.
namespace stockade::store {

// Returns whether an apply of the task was cut short. Finishing that apply needs the task's files.
bool has_unfinished_apply(const Store& store, const std::string& id);

enum class Unapplied : uint8_t {
  kNothing,  // Every change is applied, or is an addition that git ignores, or is git's index.
  kWork,     // Removing the task would lose a change.
  kUnknown,  // The change list is missing or damaged, or it is not known what git ignores.
};

// Never throws. To learn what git ignores, it runs `stockade diff` as another process, so that a
// supervisor neither runs git nor parses an ignore file. Without `may_run_diff`, such a case is
// kUnknown.
Unapplied find_unapplied(const Store& store, const TaskRecord& record, const Result& result,
                         bool may_run_diff);

}  // namespace stockade::store
