#pragma once

#include <string>
#include <vector>

#include "engine/context.h"
#include "store/store.h"

namespace stockade::engine {

// Returns the targets that are revoked for a task: those that it inherited, and those revoked in
// any of its runs. They are read from its journals, so a lost task has them too.
std::vector<std::string> revocations_of(const store::Store& store, const store::TaskRecord& task);

// Returns the targets that a run which starts from the task `origin_id` must treat as revoked: the
// task's, less those that a target of `regranted` includes. With no origin there are none. Throws
// if a target of `regranted` includes no revocation.
std::vector<std::string> inherited_revocations(const Context& context, const std::string& origin_id,
                                               const std::vector<std::string>& regranted);

}  // namespace stockade::engine
