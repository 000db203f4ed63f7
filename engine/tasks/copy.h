#pragma once

#include <string>

#include "engine/context.h"

namespace stockade::engine {

// A copy of a file, a link or a directory between a task and the host. As with cp -r, a destination
// that is a directory receives the source under its own name, and a source that ends in "/." stands
// for its contents.
struct CopyRequest {
  std::string task;
  std::string task_path;  // As the task would write it.
  std::string host_path;
};

// Both follow no link inside what they copy, and drop setuid and setgid bits. A socket, pipe or
// device in a directory is left out, with a warning.
void copy_from_task(const Context& context, const CopyRequest& request);
void copy_to_task(const Context& context, const CopyRequest& request);  // The task must be live.

}  // namespace stockade::engine
