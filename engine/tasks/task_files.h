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

// Calls `use_live` for a running task. For any other, or if that finds the task gone, it calls
// `use_stored` with the view that holds `path`, and the path within that view. An ended task keeps
// only its workspace, its home, /tmp and /var/tmp, or its image's layer.
void visit_task_files(
    const Tasks& tasks, const store::TaskRecord& record, const std::string& path,
    const std::function<void()>& use_live,
    const std::function<void(const store::View&, const std::string&)>& use_stored);

// Opens a file of a live or an ended task, or lists a directory.
store::Fetched read_task_file(const Tasks& tasks, const store::TaskRecord& record,
                              const std::string& path);

// Writes the rest of `source` to a file of a live task. Throws kConflict if the task is not
// running.
void write_task_file(const Tasks& tasks, const store::TaskRecord& record, const std::string& path,
                     int source);

}  // namespace stockade::engine
