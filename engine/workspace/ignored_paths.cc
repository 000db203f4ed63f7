#include "engine/workspace/ignored_paths.h"

#include "base/path.h"

namespace stockade::engine {
namespace {

std::string excluded_in(const store::GitContext& context, const store::BaseFiles& base) {
  const std::string file = join_path(context.directories.common, "info/exclude");
  const auto recorded = context.ignore_files.find(file);
  return recorded == context.ignore_files.end() ? base.read(file) : recorded->second;
}

}  // namespace

IgnoredPaths::IgnoredPaths(std::string workspace, const store::GitContext& context,
                           const std::string& exclude, store::ReadText read)
    : workspace_(std::move(workspace)),
      context_(context),
      read_(std::move(read)),
      outermost_(context.user_ignore_rules + "\n" + exclude) {}

IgnoredPaths::IgnoredPaths(const store::Definition& definition, const store::GitContext& context,
                           const store::BaseFiles& base, store::ReadText read)
    : IgnoredPaths(definition.workspace_source, context, excluded_in(context, base),
                   std::move(read)) {}

IgnoredPaths IgnoredPaths::in_base(const store::Definition& definition,
                                   const store::GitContext& context, const store::BaseFiles& base) {
  return {definition, context, base, [&base](const std::string& path) { return base.read(path); }};
}

bool IgnoredPaths::covers(const std::string& relative, bool is_directory) {
  const std::string& top = context_.top.empty() ? workspace_ : context_.top;
  const std::string path = join_path(workspace_, relative);
  for (std::string directory = parent_path(path);; directory = parent_path(directory)) {
    const std::string rest = path_within(path, directory).value();
    if (const std::optional<bool> verdict = rules_in(directory).ignores(rest, is_directory))
      return *verdict;
    if (directory == top || directory == "/")
      return outermost_.ignores(rest, is_directory).value_or(false);
  }
}

const IgnoreRules& IgnoredPaths::rules_in(const std::string& directory) {
  if (const auto known = rules_.find(directory); known != rules_.end()) return known->second;
  const std::string file = join_path(directory, ".gitignore");
  const auto recorded = context_.ignore_files.find(file);
  const std::string text = recorded == context_.ignore_files.end() ? read_(file) : recorded->second;
  return rules_.emplace(directory, text).first->second;
}

}  // namespace stockade::engine
