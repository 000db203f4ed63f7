#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/workspace/review.h"

// A change list compares a task with its base. These find what an apply must write besides, because
// the host has lost or gained something that the task cannot know of.
namespace stockade::engine {

// Returns the task in whose directory a store::Baseline says what applies of its checkpoints and
// turns wrote. That is `record` itself, or the task that it is a checkpoint of, if that is stored.
std::optional<store::TaskRecord> task_of_checkpoints(const Context& context,
                                                     const store::TaskRecord& record);

// Lets each change replace what an applied checkpoint of the same task wrote. Where the task has
// since undone such a write, it adds a change that undoes it on the host too.
void follow_applied_checkpoints(const Review& review, const store::TaskRecord& record,
                                std::vector<Review::Item>& items);

// If the task wrote to a repository, this adds the base's objects that the host has pruned or
// repacked since. The task's commits may need them.
void add_lost_git_objects(const Review& review, std::vector<Review::Item>& items);

}  // namespace stockade::engine
