#include "cli/review/changes_output.h"

#include <unistd.h>

#include <algorithm>

#include "base/console.h"
#include "base/text.h"

namespace stockade::cli {

void tell_conflicts(const std::vector<engine::Conflict>& conflicts, bool are_marked) {
  for (const engine::Conflict& conflict : conflicts) tell(conflict.text());
  if (!conflicts.empty()) tell(engine::conflict_outcome(conflicts, are_marked));
}

void tell_held_back(const std::vector<engine::HeldGroup>& groups) {
  for (const engine::HeldGroup& group : groups) tell("held back: " + engine::held_back_line(group));
}

void print_patch(const std::string& patch) {
  if (isatty(STDOUT_FILENO) != 1) return print(patch);
  std::string text;
  for (const std::string_view line : split(patch, '\n')) {
    for (size_t at = 0; at <= line.size();) {
      const size_t tab = std::min(line.find('\t', at), line.size());
      text += printable(line.substr(at, tab - at)) + (tab < line.size() ? '\t' : '\n');
      at = tab + 1;
    }
  }
  print(text);
}

engine::ApplyResult apply_after_run(const engine::Context& context, const std::string& id,
                                    bool quiet) {
  // The count below already says that a task without a copied workspace has no changes.
  engine::Context terse = context;
  terse.notify = [&](const engine::Notice& notice) {
    if (notice.show != engine::Notice::Show::kUnlessQuiet) context.notify(notice);
  };
  engine::ApplyResult result = engine::apply_changes(terse, {.task = id, .keeps_verdict = true});
  tell_conflicts(result.conflicts);
  if (!result.is_applied) return result;
  if (!quiet) tell(format("applied {} of task {}'s changes", result.changes.changes.size(), id));
  if (!quiet || result.is_verified) tell_held_back(result.changes.held_back);
  return result;
}

}  // namespace stockade::cli
