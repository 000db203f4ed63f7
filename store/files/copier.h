#pragma once

#include <string>
#include <vector>

#include "store/layers/view.h"

// Copies trees between a task and the host, and follows no link on either side. Each function
// returns the names of the sockets, pipes and devices that it left out.
namespace stockade::store {

// Copies `node` to `name` in the directory `parent`, with the rights of `writer`.
std::vector<std::string> copy_node(const View& source, const Node& node, int parent,
                                   const std::string& name, const Caller& writer);

// Copies all of `source` to `path` in a running task, or to `name` within it if that is a
// directory. `root` shows the task's root, and `user` is the task's.
std::vector<std::string> copy_into_task(const View& source, const std::string& name,
                                        const View& root, const Caller& user, std::string path);

}  // namespace stockade::store
