#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "store/files/git_config.h"
#include "store/task_record.h"

namespace stockade::store {

// What git would consult about a workspace, as it was when the base was frozen. With the base, it
// decides what is ignored or protected, so that no later change on the host can alter a diff.
struct GitContext {
  std::string home;  // What "~" means in the settings.
  std::string top;   // Of the working tree that holds the workspace. Empty if there is none.
  GitDirectories directories;
  std::vector<GitSetting> user_settings;  // With the system's.
  std::vector<GitSetting> repository_settings;
  std::string user_ignore_rules;
  std::map<std::string, std::string> ignore_files;  // By host path: those that no base covers.

  static GitContext of(const TaskRecord& record);
};

// Returns the variables of this process that move git's files of settings, or null if none is set.
Value git_variables();

// Says which of the host's files a context is read from. Git's settings can name any file.
struct GitSources {
  Value variables;     // As git_variables() returns them. They are ignored with `allowed`.
  HiddenPaths hidden;  // Never read. Nor are the state directory and the roots' hidden paths.
  std::map<std::string, std::string> substitutes;  // Read in place of hidden files, by host path.
  // If set, only these paths and git's standard files are read.
  std::optional<std::vector<std::string>> allowed;
};

// Reads the context from the host and stores it with the task. It runs no program, and root parses
// nothing for another user.
void record_git_context(const TaskRecord& record, const Definition& definition, GitSources sources);
// For a fork or a checkpoint, which keeps the base.
void copy_git_context(const TaskRecord& from, const TaskRecord& to);

}  // namespace stockade::store
