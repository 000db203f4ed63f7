// The commands that review a task: diff, turns, apply, audit, learn and report.

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <span>

#include "base/console.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/commands/tables.h"
#include "cli/review/audit_output.h"
#include "cli/review/audit_overview.h"
#include "cli/review/changes_output.h"
#include "cli/review/turns_output.h"
#include "engine/audit/audit.h"
#include "engine/audit/learn/learn.h"
#include "engine/images/image_store.h"
#include "engine/report/report.h"
#include "engine/rootless_store.h"
#include "engine/tasks/evidence.h"
#include "engine/workspace/apply.h"
#include "engine/workspace/diff.h"
#include "engine/workspace/sync.h"
#include "engine/workspace/undo.h"
#include "store/result.h"

namespace stockade::cli {
namespace {

engine::Selection selected_changes(const Invocation& invocation) {
  return {.paths = {invocation.operands.begin() + 1, invocation.operands.end()},
          .with_ignored = invocation.has("--ignored"),
          .with_protected = invocation.has("--protected")};
}

int diff_command(const Invocation& invocation, const engine::Context& either) {
  engine::DiffRequest request{invocation.operands[0], selected_changes(invocation),
                              invocation.value("--from").value_or("")};
  if (invocation.has("--from") && request.from.empty())
    throw Error("--from is empty", "name a task, a checkpoint or a turn");
  const bool compares = !request.from.empty();
  const engine::Context context = compares ? engine::store_of_task(either, request.task) : either;
  if (compares) request.store_of_from = engine::store_of_task(either, request.from);
  if (!invocation.has("--patch")) {
    const engine::ChangeList list = engine::list_changes(context, request);
    std::signal(SIGPIPE, SIG_DFL);
    print(invocation.json ? to_indented_json(list.to_value()) : summary_of(list));
    return 0;
  }
  const engine::PatchResult result = engine::make_patch(context, request);
  tell_conflicts(result.conflicts);
  if (!result.conflicts.empty()) return store::kExitNo;
  if (!invocation.quiet) tell_held_back(result.held_back);
  std::signal(SIGPIPE, SIG_DFL);
  if (invocation.json) {
    print(to_indented_json(result.to_value()));
  } else {
    print_patch(result.patch, context.caller);
  }
  return 0;
}

int turns_command(const Invocation& invocation, const engine::Context& context) {
  const engine::TurnList list = engine::list_turns(context, invocation.operands[0]);
  std::signal(SIGPIPE, SIG_DFL);
  print(invocation.json ? to_indented_json(list.to_value()) : turns_text(list));
  return 0;
}

int apply_branch_command(const Invocation& invocation, const engine::Context& context) {
  if (invocation.operands.size() > 1) throw Error("--branch takes whole commits", "name no paths");
  if (invocation.has("--markers")) throw Error("--branch merges nothing", "leave off --markers");
  const engine::BranchResult result = engine::apply_as_branch(
      context, {invocation.operands[0], invocation.value("--branch").value(),
                invocation.has("--dry-run"), invocation.has("--protected")});
  tell_conflicts(result.conflicts);
  const bool is_taken = result.has_commits && result.conflicts.empty();
  if (!result.has_commits) tell("the task made no commit", "apply its files instead");
  if (invocation.json) {
    print(to_indented_json(result.to_value()));
  } else if (is_taken && !invocation.quiet) {
    print(printable(result.branch) + "\n");
  }
  return is_taken ? 0 : store::kExitNo;
}

int apply_command(const Invocation& invocation, const engine::Context& context) {
  if (invocation.has("--branch")) return apply_branch_command(invocation, context);
  const engine::ApplyResult result =
      engine::apply_changes(context, {invocation.operands[0], selected_changes(invocation),
                                      invocation.has("--dry-run"), invocation.has("--markers")});
  tell_conflicts(result.conflicts, result.is_applied);
  if (invocation.json) {
    print(to_indented_json(result.to_value()));
  } else if ((result.is_applied || result.conflicts.empty()) && !invocation.quiet) {
    print(applied_text(result));
  }
  return result.conflicts.empty() ? 0 : store::kExitNo;
}

// For the results of undo and sync.
int report_writes(const Invocation& invocation, const auto& result, bool has_written) {
  tell_conflicts(result.conflicts, has_written);
  if (invocation.json) {
    print(to_indented_json(result.to_value()));
  } else if (result.conflicts.empty() && !invocation.quiet) {
    print(summary_of(result.changes));
  }
  return result.conflicts.empty() ? 0 : store::kExitNo;
}

int undo_command(const Invocation& invocation, const engine::Context& context) {
  const engine::UndoResult result = engine::undo_apply(
      context,
      {invocation.operands.empty() ? "" : invocation.operands[0], invocation.has("--dry-run")});
  if (result.is_undone && !invocation.quiet && !invocation.json)
    tell("took back an apply of task " + result.task);
  return report_writes(invocation, result, result.is_undone);
}

int sync_command(const Invocation& invocation, const engine::Context& context) {
  return report_writes(invocation, engine::sync_task(context, invocation.operands[0]), false);
}

size_t index_among(std::span<const std::string_view> names, const std::string& name,
                   const char* flag) {
  const auto found = std::ranges::find(names, name);
  if (found != names.end()) return found - names.begin();
  throw Error(format("{}: \"{}\" is not a choice here", flag, name),
              "write one of: " + join(names, ", "));
}

engine::FindingFilter finding_filter(const Invocation& invocation) {
  using engine::Finding;
  engine::FindingFilter filter{.paths = invocation.values("--path")};
  for (const std::string& name : invocation.values("--kind"))
    filter.kinds.insert(
        static_cast<Finding::Kind>(index_among(Finding::kKindNames, name, "--kind")));
  for (const std::string& name : invocation.values("--access"))
    filter.access |= 1 << index_among(store::use::kNames, name, "--access");
  for (const std::string& text : invocation.values("--pid")) {
    const std::optional<pid_t> pid = parse_number<pid_t>(text);
    if (!pid) throw Error(format("--pid: \"{}\" is no number", text), "see --kind programs");
    filter.pids.insert(*pid);
  }
  return filter;
}

int audit_one_task(const Invocation& invocation, const engine::Context& context,
                   const std::string& task) {
  const engine::AuditRequest request{task, finding_filter(invocation),
                                     invocation.value("--against")};
  if (invocation.has("--follow")) {
    if (request.against)
      throw Error("--follow and --against do not go together",
                  "compare the tasks once they have ended");
    std::signal(SIGPIPE, SIG_DFL);
    print_findings_as_they_come(context, request.task, request.filter, invocation.json);
    return 0;
  }
  const engine::AuditResult result = engine::audit_task(context, request);
  std::signal(SIGPIPE, SIG_DFL);
  if (invocation.json) {
    claim_stdout();
    result.write_json(STDOUT_FILENO);
  } else if (request.filter.is_empty() && !request.against && !invocation.has("--all")) {
    print(overview_of(result.trail, result.findings));
  } else {
    print_findings(result, request.against.has_value());
    engine::warn_of_losses(context, result.trail);
  }
  return 0;
}

// "image:NAME" stands for each task of that image's build.
int audit_command(const Invocation& invocation, const engine::Context& context) {
  constexpr std::string_view kPrefix = "image:";
  const std::string& operand = invocation.operands[0];
  if (!operand.starts_with(kPrefix)) return audit_one_task(invocation, context, operand);
  const std::string name = operand.substr(kPrefix.size());
  const engine::Context holder = engine::store_of_image(context, name);
  const engine::ImageStore images(holder);
  const std::vector<std::string> tasks =
      engine::ImageStore::tasks_of_build(images.config(images.find(name)));
  for (const std::string& task : tasks) {
    if (!holder.store().open_task(task))
      throw Error(ErrorKind::kNotFound, format("task {} of the build has been removed", task),
                  "build the image again, with --no-cache");
  }
  if (tasks.empty() && !invocation.json) tell(format("no task has run for the image {}", name));
  if (invocation.json) print("{\"tasks\": [");
  for (const std::string& task : tasks) {
    if (&task != tasks.data()) print(invocation.json ? "," : "\n");
    audit_one_task(invocation, holder, task);
  }
  if (invocation.json) print("]}\n");
  return 0;
}

int learn_command(const Invocation& invocation, const engine::Context& context) {
  const engine::LearnResult result =
      engine::learn_policy(context, {invocation.operands, invocation.values("--label")});
  print(invocation.json ? to_indented_json(result.to_value()) : result.text);
  return 0;
}

int report_command(const Invocation& invocation, const engine::Context& context) {
  const engine::ReportResult result =
      engine::report_task(context, {invocation.operands[0], invocation.has("--no-definition")});
  const std::string output = invocation.value("--output").value_or("-");
  if (output == "-") {
    print(result.page);
    return 0;
  }
  write_all(engine::open_output(output, context.caller).get(), result.page);
  if (invocation.json) print(to_indented_json(Object{{"id", result.id}, {"output", output}}));
  return 0;
}

std::vector<Subcommand> change_commands() {
  return {
      {.name = "diff",
       .usage = "[OPTIONS] ID [PATH...]",
       .help = "Show what a task changed",
       .act = diff_command,
       .least_operands = 1,
       .most_operands = kMany,
       .options = {{"--patch", "", "As a patch for git apply"},
                   {"--from", "ID", "Compare with that task, checkpoint or turn"},
                   kIgnored,
                   kProtected},
       .group = Subcommand::Group::kDaily,
       .example = "stockade diff --patch last src\nstockade diff last@7 --from last@6"},
      {.name = "turns",
       .usage = "ID",
       .help = "List a task's model calls, and what it did after each",
       .act = turns_command,
       .least_operands = 1,
       .most_operands = 1,
       .group = Subcommand::Group::kEvidence,
       .example = "stockade turns last"},
      {.name = "apply",
       .usage = "[OPTIONS] ID [PATH...]",
       .help = "Merge a task's files and commits into the host's",
       .act = apply_command,
       .least_operands = 1,
       .most_operands = kMany,
       .options = {{"--dry-run", "", "Write nothing"},
                   {"--markers", "", "Write conflicts too, with markers as git does"},
                   {"--branch", "NAME", "Take its commits as a new branch instead"},
                   kIgnored,
                   kProtected},
       .group = Subcommand::Group::kDaily,
       .example = "stockade apply last\nstockade apply --branch fix-tests last"},
      {.name = "undo",
       .usage = "[OPTIONS] [ID]",
       .help = "Take back this workspace's latest apply",
       .act = undo_command,
       .most_operands = 1,
       .options = {{"--dry-run", "", "Write nothing"}},
       .group = Subcommand::Group::kDaily,
       .example = "stockade undo"},
      {.name = "sync",
       .usage = "ID",
       .help = "Merge the host's newer commits and files into a live task",
       .act = sync_command,
       .least_operands = 1,
       .most_operands = 1,
       .group = Subcommand::Group::kTasks,
       .example = "stockade sync last"},
  };
}

std::vector<Subcommand> audit_commands() {
  return {
      {.name = "audit",
       .usage = "[OPTIONS] ID",
       .help = "Show what a task read, wrote, ran and reached, and what it was refused",
       .act = audit_command,
       .least_operands = 1,
       .most_operands = 1,
       .options = {{"-a,--all", "", "List every entry, in order of time"},
                   {"--kind", "KIND",
                    "List denied, private, hosts, requests, programs, files or failed"},
                   {"--access", "ACCESS", "List files with read, write, exec or delete"},
                   {"--path", "PATTERN", "List what matches, or lies beneath"},
                   {"--pid", "PID", "List what that process was the first to do"},
                   {"-f,--follow", "", "List entries as they come, until it ends"},
                   {"--against", "ID", "List what that task did not reach"}},
       .group = Subcommand::Group::kDaily,
       .example = "stockade audit last\nstockade audit --kind denied --kind hosts last"},
      {.name = "learn",
       .usage = "[OPTIONS] ID...",
       .help = "Print the smallest policy under which those runs work",
       .act = learn_command,
       .most_operands = kMany,
       .options = {kLabel},
       .group = Subcommand::Group::kPolicies,
       .example = "stockade learn last"},
      {.name = "report",
       .usage = "ID -o FILE.html",
       .help = "Write all that is known of a task as one page",
       .act = report_command,
       .least_operands = 1,
       .most_operands = 1,
       .options = {kOutput,
                   {"--no-definition", "",
                    "Leave out a harness's files, and what its checks keep from its agent"}},
       .group = Subcommand::Group::kEvidence,
       .example = "stockade report last -o report.html"},
  };
}

}  // namespace

std::vector<Subcommand> review_commands() {
  return joined({change_commands(), audit_commands()});
}

}  // namespace stockade::cli
