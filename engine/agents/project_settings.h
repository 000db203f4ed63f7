#pragma once

#include <string>
#include <vector>

#include "engine/context.h"
#include "policies/choice.h"
#include "protocol/control.h"

// The [defaults] and [projects] tables of config.toml, which are policies for the agents' commands.
namespace stockade::engine {

// Returns those that hold for the project of a directory, in the order in which they are merged.
std::vector<policies::PolicyChoice::Document> project_policies(const Context& context,
                                                               const std::string& directory);

// Adds policy files and flags to the table of a directory's project, and keeps the file's comments.
// Returns the path of config.toml.
std::string save_for_project(const Context& context, const std::string& directory,
                             const policies::PolicyChoice& choice);

// The same, for the project of a task.
void save_for_task(const Context& context, const std::string& task,
                   const policies::PolicyChoice& choice);

// Whether "always" is an answer to the question.
bool can_be_saved(const protocol::Question& question);
// Saves a grant of what the question asks for, in the project of its task.
void save_answer(const Context& context, const protocol::Question& question);

}  // namespace stockade::engine
