#pragma once

#include <map>
#include <string>

#include "engine/git/ignore_rules.h"
#include "store/files/base_files.h"
#include "store/files/git_context.h"

namespace stockade::engine {

// Decides which paths of a workspace match git's ignore rules. It does not look at the host.
class IgnoredPaths {
 public:
  // `read` gives the workspace's .gitignore files, and `exclude` is the text of info/exclude.
  // `context` has the other rules, and must outlive this object.
  IgnoredPaths(std::string workspace, const store::GitContext& context, const std::string& exclude,
               store::ReadText read);
  // Takes info/exclude from `base`, which must outlive this object too.
  IgnoredPaths(const store::Definition& definition, const store::GitContext& context,
               const store::BaseFiles& base, store::ReadText read);
  static IgnoredPaths in_base(const store::Definition& definition, const store::GitContext& context,
                              const store::BaseFiles& base);

  // Whether the rules match the path itself, which is relative to the workspace.
  bool covers(const std::string& relative, bool is_directory);

 private:
  const IgnoreRules& rules_in(const std::string& directory);

  std::string workspace_;
  const store::GitContext& context_;
  store::ReadText read_;
  IgnoreRules outermost_;
  std::map<std::string, IgnoreRules> rules_;
};

}  // namespace stockade::engine
