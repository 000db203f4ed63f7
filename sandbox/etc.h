#pragma once

#include <set>
#include <string>

namespace stockade::sandbox {

// Copies the settings of installed tools from the host's /etc to the task's: the entries that
// kToolSettings names, and the `linked` paths, which are relative to /etc. It copies only what
// everyone may read and what public_text() passes, and leaves alone what `etc` has already.
void copy_tool_settings(int host, int etc, const std::set<std::string>& linked);

}  // namespace stockade::sandbox
