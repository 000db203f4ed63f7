#pragma once

#include <map>
#include <optional>
#include <string>

#include "base/image.h"
#include "base/os/caller.h"
#include "engine/run/host_findings.h"
#include "policies/policy.h"

// What a task gets of the caller's variables, terminal and locale.
namespace stockade::engine {

using Variables = std::map<std::string, std::string>;

// Returns the caller's values for `pass_env`. A variable that only a shipped policy passes gives
// way to an image's own, unless it describes the terminal. An image that sets any part of the
// locale keeps all of it.
Variables passed_variables(const policies::ProcessPolicy& process,
                           const std::optional<Image>& image);

// Returns the value that the policy or the caller gives a variable of the task, or else "".
std::string value_inside(const std::string& name, const policies::Policy& policy,
                         const Variables& passed);

// Whether the task has `path` already, or may have written it: it lies in the workspace or in a
// write grant, or is reached through a link in one. No grant is made for such a path unasked.
bool is_within_tasks_reach(const std::string& path, const policies::Policy& policy,
                           const Caller& caller);

// Adds to `found` the description of the task's TERM and the locales of LOCPATH that it uses, where
// the task would lack them. Call it with the caller's ids.
void add_terminal_and_locale(HostFindings& found, const policies::Policy& policy,
                             const Variables& passed, const Caller& caller);

}  // namespace stockade::engine
