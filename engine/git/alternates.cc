#include "engine/git/alternates.h"

#include <algorithm>

#include "base/os/links.h"
#include "base/path.h"
#include "base/text.h"
#include "engine/run/run_plan.h"
#include "store/files/git_head.h"

namespace stockade::engine {

Alternates Alternates::of(std::string_view text, const std::string& common,
                          const store::Definition& definition, const policies::FilePolicy& files) {
  Alternates alternates;
  const AsCaller as_caller(definition.caller);
  for (const std::string_view line : split(text, '\n')) {
    const std::string path =
        line.starts_with('#') ? "" : real_path(normal_path(join_path(common + "/objects", line)));
    if (path.empty()) continue;
    const auto holds_path = [&](const policies::PathGrant& grant) {
      const std::string top = real_path(definition.caller.expand(grant.path));
      return !top.empty() && path_within(path, top);
    };
    bool is_granted =
        store::root_holding(definition, path) != nullptr || holds_path(files.workspace);
    for (const auto* grants : {&files.read, &files.read_if_present, &files.write, &files.copy})
      is_granted = is_granted || std::ranges::any_of(*grants, holds_path);
    (is_granted ? alternates.granted : alternates.refused).push_back(path);
  }
  return alternates;
}

std::vector<std::string> alternates_not_granted(const Context& context, const store::Result& task) {
  std::string common;
  std::string text;
  {
    const AsCaller as_caller(context.caller);
    common = store::find_git_directories(task.workspace).common;
    if (!common.empty()) text = store::read_small_file(join_path(common, kAlternatesFile));
  }
  const std::optional<store::TaskRecord> record =
      text.empty() ? std::nullopt : context.store().open_task(task.id);
  if (!record) return {};
  const store::Definition definition = record->definition();
  return Alternates::of(text, common, definition, inherited_policy(definition).files).refused;
}

}  // namespace stockade::engine
