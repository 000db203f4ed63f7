#pragma once

#include <string>

#include "store/store.h"

// Whether an ended task holds the only copy of some work.
namespace stockade::store {

// An apply of the task was cut short, and its recovery needs the task's files.
bool has_unfinished_apply(const Store& store, const std::string& id);

enum class Unapplied : uint8_t {
  kNothing,  // Every change is applied, or is an addition that git ignores, or is git's index.
  kWork,
  kUnknown,  // The change list is missing or damaged, or it is not known what git ignores.
};

// What git ignores is learnt from `stockade diff`, in a process of its own, so that a supervisor
// neither runs git nor parses an ignore file. That is done only if `may_run_diff`.
Unapplied find_unapplied(const Store& store, const TaskRecord& record, const Result& result,
                         bool may_run_diff);

}  // namespace stockade::store
