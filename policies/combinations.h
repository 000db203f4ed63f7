#pragma once

#include "policies/policy.h"

namespace stockade::policies {

// These two throw if the keys, each valid alone, do not go together. The first guards promises.
void check_combination(const ProcessPolicy& process, const FilePolicy& files);
void check_user(const ProcessPolicy& process, const FilePolicy& files);

}  // namespace stockade::policies
