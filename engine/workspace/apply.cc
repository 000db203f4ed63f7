// diff and apply.

#include "engine/workspace/apply.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/console.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/commands/review_actions.h"
#include "engine/workspace/patch.h"
#include "engine/workspace/transaction.h"

namespace stockade::engine {
namespace {

void tell_conflicts(const std::vector<Conflict>& conflicts) {
  for (const Conflict& conflict : conflicts)
    tell(format("conflict: {}: {}", conflict.path, conflict.reason));
  if (!conflicts.empty())
    tell("nothing was written",
         "name the other paths, and take these with stockade cp to merge by hand");
}

void tell_held_back(const Review& review) {
  for (const Review::Group& group : review.held_back()) tell("held back: " + held_back_line(group));
}

// On a terminal, a patch could otherwise paint over its own lines.
std::string for_stdout(const std::string& patch) {
  if (isatty(STDOUT_FILENO) != 1) return patch;
  std::string text;
  for (const std::string_view line : split(patch, '\n')) {
    for (size_t at = 0; at <= line.size();) {
      const size_t tab = std::min(line.find('\t', at), line.size());
      text += printable(line.substr(at, tab - at)) + (tab < line.size() ? '\t' : '\n');
      at = tab + 1;
    }
  }
  return text;
}

void tell_if_uncopied(const Review& review) {
  if (review.definition().roots.empty())
    tell("this task had no copy of a workspace, so it has no changes to list");
}

// Empty if there are conflicts: a patch from the host's newer file would undo the newer work.
std::optional<std::string> review_text(const Review& review, const cli::Invocation& invocation) {
  if (!invocation.quiet) tell_if_uncopied(review);
  if (!invocation.has("--patch"))
    return invocation.json ? to_indented_json(as_json(review)) : as_summary(review);
  const std::vector<Conflict> conflicts = compare_with_host(review, Purpose::kPatch).conflicts;
  tell_conflicts(conflicts);
  if (!conflicts.empty()) return std::nullopt;
  if (!invocation.quiet) tell_held_back(review);
  const std::string patch = as_patch(review);
  if (invocation.json) return to_indented_json(Object{{"patch", patch}});
  return for_stdout(patch);
}

struct Applied {
  bool is_refused;
  std::string report;  // For stdout.
  std::vector<Conflict> conflicts;
};

Applied apply_as_branch(const cli::Invocation& invocation, const Review& review,
                        const store::TaskRecord& record, const Context& context) {
  const std::string branch = invocation.value("--branch").value();
  if (invocation.operands.size() > 1) throw Error("--branch takes whole commits", "name no paths");
  const bool is_dry_run = invocation.has("--dry-run");
  const bool is_made = take_commits(review, branch, is_dry_run);
  if (!is_made) tell("the task made no commit", "apply its files instead");
  if (is_made && !is_dry_run)
    record.record_act(store::SigningKey(context.home.state), "apply",
                      {{"caller", context.caller.uid}, {"branch", branch}});
  if (invocation.json)
    return {!is_made,
            to_indented_json(Object{{"applied", is_made && !is_dry_run}, {"branch", branch}})};
  return {!is_made, is_made && !invocation.quiet ? printable(branch) + "\n" : ""};
}

Applied apply_as_asked(const cli::Invocation& invocation, const Context& context) {
  const Tasks tasks(context);
  const store::TaskRecord record = tasks.find(invocation.operands[0]);
  const Fd held = tasks.hold_ended(record, LOCK_SH);
  if (record.definition().has_image_folder())
    throw Error("the workspace is a folder of an image, and not on the host",
                "use stockade diff --patch, or stockade image commit");
  AccessCopier copier(record.definition().caller);
  const Review review(tasks, record, Selection::from(invocation));
  if (!invocation.quiet) tell_if_uncopied(review);
  if (invocation.has("--branch")) return apply_as_branch(invocation, review, record, context);

  const bool is_dry_run = invocation.has("--dry-run");
  const std::vector<Conflict> conflicts =
      is_dry_run ? compare_with_host(review).conflicts
                 : apply_to_host(review, tasks.store(), record, copier);
  Applied applied{!conflicts.empty(), "", conflicts};
  if (invocation.json) {
    Value listed = Value::Array{};
    for (const Conflict& conflict : conflicts)
      listed.push(Object{{"path", conflict.path}, {"reason", conflict.reason}});
    Object report = as_json(review);
    report.insert(report.begin(), {{"applied", conflicts.empty() && !is_dry_run},
                                   {"conflicts", std::move(listed)}});
    applied.report = to_indented_json(std::move(report));
  } else if (conflicts.empty() && !invocation.quiet) {
    applied.report = as_summary(review);
  }
  return applied;
}

}  // namespace

int command::diff(const cli::Invocation& invocation, const Context& context) {
  const Tasks tasks(context);
  const store::TaskRecord record = tasks.find(invocation.operands[0]);
  // A live task is frozen only while the review lasts, not while a pager waits.
  const std::optional<std::string> report =
      review_text(Review(tasks, record, Selection::from(invocation)), invocation);
  std::signal(SIGPIPE, SIG_DFL);
  print(report.value_or(""));
  return report ? 0 : store::kExitNo;
}

int command::apply(const cli::Invocation& invocation, const Context& context) {
  // The task and the workspace are free again before a pager can hold up the output.
  const Applied applied = apply_as_asked(invocation, context);
  tell_conflicts(applied.conflicts);
  print(applied.report);
  return applied.is_refused ? store::kExitNo : 0;
}

bool apply_after_run(const Context& context, const std::string& id, bool quiet) {
  std::vector<Conflict> conflicts;
  std::vector<std::string> news;
  {
    const Tasks tasks(context);
    const store::TaskRecord record = tasks.find(id);
    AccessCopier copier(record.definition().caller);
    const Review review(tasks, record, {});
    conflicts = apply_to_host(review, tasks.store(), record, copier);
    news.push_back(format("applied {} of task {}'s changes",
                          std::ranges::count_if(review.items(), is_listed), id));
    for (const Review::Group& group : review.held_back())
      news.push_back("held back: " + held_back_line(group));
  }
  tell_conflicts(conflicts);
  if (!conflicts.empty() || quiet) return conflicts.empty();
  for (const std::string& line : news) tell(line);
  return true;
}

}  // namespace stockade::engine
