#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/context.h"
#include "engine/tasks/tasks.h"
#include "protocol/control.h"

// What a user stored rootless stays in the user's own state directory, and is used rootless, while
// new tasks go through the launcher. These functions choose between the two stores. Without a
// launcher, each gives the context as it is.
namespace stockade::engine {

// Returns the context for the user's own state directory, if it has any task, image or volume.
std::optional<Context> rootless_context(const Context& context);

// Returns `context`, and then the rootless one if there is one. Use them in that order: reading a
// rootless task's files enters a user namespace, from which root's files seem to be nobody's.
std::vector<Context> all_stores(const Context& context);

// Return the rootless context if the name is found only there, is live only there, or "last" is
// newer there.
Context store_of_task(const Context& context, const std::string& name);
Context store_of_image(const Context& context, const std::string& name);

// Returns where a new task is to run: with its image, or with the task that has its key. Throws if
// its name is a live task's in the other store, or it would not see one of its volumes.
Context store_of_new_task(const Context& context, const protocol::RunRequest& request,
                          const policies::FilePolicy& files);

// Returns the part of the selection that each store has, in the order of all_stores().
std::vector<std::pair<Context, TaskSelection>> split_by_store(const Context& context,
                                                              const TaskSelection& selection);

}  // namespace stockade::engine
