#pragma once

#include "engine/tasks/tasks.h"
#include "store/files/inside.h"

namespace stockade::engine {

// `path` made absolute, as the task would read it.
std::string inside_path(const store::Definition& definition, const std::string& path);

// Calls `use` with the view that holds that absolute path of a live or an ended task, and the path
// within it.
void visit_task_view(const Tasks& tasks, const store::TaskRecord& record, const std::string& path,
                     const std::function<void(const store::View&, const std::string&)>& use);

}  // namespace stockade::engine
