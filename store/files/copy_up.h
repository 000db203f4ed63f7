#pragma once

#include "store/definition.h"

namespace stockade::store {

// An overlay records a renamed directory as a redirect, and its files stay on the host under their
// old names. This copies those files into the layers of an ended task, so that the task still has
// them once an apply deletes the old names. What the task sees does not change at any step.
void copy_up_renamed_directories(const Definition& definition, int layers);

}  // namespace stockade::store
