#pragma once

#include <initializer_list>
#include <vector>

#include "cli/commands/tables.h"
#include "engine/run/run_plan.h"

// The options that run, fork, resume and the agents' commands share.
namespace stockade::cli {

inline constexpr Option kRegrant = {"--regrant", "TARGET",
                                    "Lift the revocation of a host; repeatable"};
inline constexpr Option kSync = {"--sync", "", "First merge the host's newer work into it"};

std::vector<Option> start_options(std::initializer_list<Option> more);  // Those, and then `more`.
// The first operand is the earlier task, or for a new task a harness.
engine::StartRequest start_request_of(const Invocation& invocation, const Caller& caller,
                                      protocol::Origin origin);

pid_t tied_process(const Invocation& invocation);  // Of --tie, or 0.

}  // namespace stockade::cli
