#pragma once

#include <string>
#include <vector>

#include "engine/context.h"
#include "policies/policy.h"

// A task may outlive both its token and the command that started it. So each task that uses a login
// has a keeper: a process of the caller's, which refreshes the token and passes it on.
namespace stockade::engine {

// Starts the keeper of a task that has just started, if its policy uses a login.
void start_login_keeper(const Context& context, const policies::Policy& policy,
                        const std::string& task);

// The keeper's work. It returns when the task has ended.
void keep_logins_fresh(const Context& context, const std::string& task,
                       const std::vector<std::string>& names);

}  // namespace stockade::engine
