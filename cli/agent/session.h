#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "engine/context.h"
#include "store/result.h"

namespace stockade::cli {

// Whether stdin and stdout are both a terminal, as a session needs.
bool can_attend_session();

// Returns the size of a task's terminal log, at which its next run's output will begin.
off_t end_of_terminal_log(const engine::Context& context, const std::string& task);

// Gives the caller's terminal to a detached task that has a terminal, until the task ends or the
// caller detaches. The task's questions wait behind Ctrl-], and draw nothing on its screen. However
// this process ends, the terminal is left as it was, and the task runs on.
//
// Output is shown from the offset `from` of the log. With none, the program is asked to draw its
// screen again. Returns how the task ended, or nothing if it is still running.
std::optional<store::Result> attend_session(const engine::Context& context, const std::string& task,
                                            std::optional<off_t> from);

}  // namespace stockade::cli
