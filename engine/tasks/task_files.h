#pragma once

#include <functional>
#include <string>

#include "engine/tasks/tasks.h"
#include "store/definition.h"
#include "store/files/inside.h"
#include "store/layers/view.h"

namespace stockade::engine {

// Makes `path` absolute as the task would: from its working directory, with ~ as its home. Throws
// for the root, /proc and /sys, which hold the kernel's files.
std::string inside_path(const store::Definition& definition, const std::string& path);

// The functions below take a `path` that inside_path() returned.

// A live task's files, read and written with the rights of the task's own user.
struct LiveRoot {
  store::View view;
  Caller user;
};

// Asks a supervisor for its task's root. The journal records `path` and the direction of the copy.
LiveRoot enter_task(Channel& supervisor, const std::string& path, bool inward);

// Calls `use` with the view that holds `path` in a live or an ended task, and the path within that
// view. An ended task keeps only its workspace, its home, /tmp and /var/tmp, or its image's layer.
void visit_task_view(const Tasks& tasks, const store::TaskRecord& record, const std::string& path,
                     const std::function<void(const store::View&, const std::string&)>& use);

// Opens a file of a live or an ended task, or lists a directory.
store::Fetched read_task_file(const Tasks& tasks, const store::TaskRecord& record,
                              const std::string& path);

// Writes the rest of `source` to a file of a live task. Throws kConflict if the task is not
// running.
void write_task_file(const Tasks& tasks, const store::TaskRecord& record, const std::string& path,
                     int source);

}  // namespace stockade::engine
