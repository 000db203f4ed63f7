#include "cli/review/changes_output.h"

#include <unistd.h>

#include <algorithm>

#include "base/console.h"
#include "base/text.h"
#include "cli/review/pager.h"
#include "engine/workspace/merged_check.h"

namespace stockade::cli {

void tell_conflicts(const std::vector<engine::Conflict>& conflicts, bool are_marked) {
  for (const engine::Conflict& conflict : conflicts) tell(conflict.text());
  if (!conflicts.empty()) tell(engine::conflict_outcome(conflicts, are_marked));
}

void tell_held_back(const std::vector<engine::HeldGroup>& groups) {
  for (const engine::HeldGroup& group : groups) tell("held back: " + engine::held_back_line(group));
}

std::vector<engine::GitListing::Ref> held_refs(const engine::ApplyResult& result) {
  std::vector<engine::GitListing::Ref> held = result.changes.git.refs;
  std::erase_if(held, [](const auto& ref) { return ref.hold == engine::Hold::kNone; });
  return held;
}

// The refs are shown as they moved on the host, which after a merge is not as they did in the task.
std::string applied_text(const engine::ApplyResult& result) {
  engine::ChangeList list = result.changes;
  list.git.refs = result.moved.refs;
  std::ranges::copy(held_refs(result), std::back_inserter(list.git.refs));
  const bool had_changes = !list.changes.empty() || !list.git.commits.empty();
  if (!result.has_news) list.changes.clear();
  if (list.git.refs.empty()) list.git.commits.clear();
  std::string text = summary_of(list);
  if (text.empty() && had_changes) text = "the host has these changes already\n";
  const auto add = [&](const char* label, const std::vector<std::string>& paths, const char* note) {
    for (const std::string& path : paths)
      text += format("{:<10}{} ({})\n", label, printable(path), note);
  };
  add("merged", result.merged, "with the host's changes");
  add("left", result.left, "applied before; name it to merge it again");
  add("left", result.left_trees, "this working tree is on another branch than the task's");
  return text;
}

void print_patch(const std::string& patch, const Caller& caller) {
  if (isatty(STDOUT_FILENO) != 1) return print(patch);
  const bool has_colour =
      environment_variable("NO_COLOR").empty() && environment_variable("TERM") != "dumb";
  std::string text;
  bool is_in_heading = false;
  for (const std::string_view line : split(patch, '\n')) {
    is_in_heading = line.starts_with("diff --git ") || (is_in_heading && line[0] != '@');
    const char* colour = is_in_heading    ? "1"
                         : line[0] == '+' ? "32"
                         : line[0] == '-' ? "31"
                         : line[0] == '@' ? "36"
                                          : nullptr;
    if (has_colour && colour) text += format("\033[{}m", colour);
    for (size_t at = 0; at <= line.size();) {
      const size_t tab = std::min(line.find('\t', at), line.size());
      text += printable(line.substr(at, tab - at)) + (tab < line.size() ? "\t" : "");
      at = tab + 1;
    }
    text += has_colour && colour ? "\033[m\n" : "\n";
  }
  print_paged(text, caller);
}

engine::VerdictApply apply_after_run(const engine::Context& context, const store::Result& ended,
                                     bool quiet) {
  // The count below already says that a task without a copied workspace has no changes.
  engine::Context terse = context;
  terse.notify = [&](const engine::Notice& notice) {
    if (notice.show != engine::Notice::Show::kUnlessQuiet) context.notify(notice);
  };
  engine::VerdictApply outcome = engine::apply_with_verdict(terse, ended);
  const engine::ApplyResult& result = outcome.apply;
  tell_conflicts(result.conflicts, result.is_applied);
  if (!result.is_applied) return outcome;
  if (!quiet)
    tell(format("applied {} of task {}'s changes", result.changes.changes.size(), ended.id));
  for (const engine::GitListing::Ref& ref : result.moved.refs) {
    if (!quiet) tell(ref_line(ref));
  }
  if (!result.left_trees.empty())
    tell("the working tree is on another branch than the task's, and was left alone");
  for (const engine::GitListing::Ref& ref : held_refs(result)) tell("held back: " + ref_line(ref));
  if (!quiet || result.is_verified) tell_held_back(result.changes.held_back);
  return outcome;
}

}  // namespace stockade::cli
