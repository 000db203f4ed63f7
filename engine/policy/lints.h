#pragma once

#include <vector>

#include "base/error.h"
#include "base/folder.h"
#include "base/os/caller.h"
#include "base/value.h"
#include "engine/context.h"
#include "policies/policy.h"

// Lints find what is valid in a policy or a harness, but probably not what its author meant.
namespace stockade::engine {

// Finds missing paths, network rules that have no effect, and what lint_patterns() finds. These
// are only warnings, since the policy may be meant for another directory or host.
std::vector<Error> lint_policy(const policies::Policy& policy, const Caller& caller);

// Finds patterns to hide or keep private that begin with "/" to mean the workspace's top, as in a
// .gitignore. In a policy, "/" is the host's root.
std::vector<Error> lint_patterns(const policies::Policy& policy, const Caller& caller);

// Finds scripts with Windows line ends, and a folder that was meant to be checks/.
std::vector<Error> lint_harness_folder(const Folder& folder);

// Finds scripts that an agent's commands name and that the harness's folder lacks.
std::vector<Error> lint_scripts(const Value& agent);

// Gives each lint to the context as a warning.
void report_lints(const Context& context, const std::vector<Error>& lints);

}  // namespace stockade::engine
