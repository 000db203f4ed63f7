#pragma once

#include "client/tasks/tasks.h"
#include "records/files/view.h"

namespace stockade {

// `path` made absolute, as the task would read it.
std::string inside_path(const Definition& definition, const std::string& path);

// A live task's root, with the task's own rights.
struct Inside {
  View view;
  Caller user;
};
Inside enter(Channel& supervisor, const std::string& path, bool inward);

Node must_find(const View& view, const std::string& path, const std::string& shown);

// Calls `use` with what is at that absolute path of a live or an ended task.
void visit_task_file(const Tasks& tasks, const TaskRecord& record, const std::string& path,
                     const std::function<void(const View&, const Node&)>& use);

}  // namespace stockade
