#include "engine/workspace/project_status.h"

#include <map>
#include <set>

#include "base/path.h"
#include "base/text.h"
#include "engine/run/project.h"
#include "engine/tasks/listing.h"
#include "engine/tasks/questions.h"
#include "engine/workspace/apply_plan.h"
#include "engine/workspace/protection.h"

namespace stockade::engine {
namespace {

std::string branch_of(const Review& review) {
  constexpr std::string_view kLead = "ref: refs/heads/";
  const std::string& own = review.git_context().directories.own;
  const std::string head =
      own.empty() ? "" : review.read_as_left(join_path(own, "HEAD")).value_or("");
  return head.starts_with(kLead) ? std::string(trim(head.substr(kLead.size()))) : "";
}

Prospect prospect_of(const Review& review) {
  const ApplyPlan plan = plan_apply(review, Merging::kClean);
  Prospect prospect{.conflicts = plan.conflicts};
  for (const HeldGroup& group : review.held_back()) {
    if (group.hold != Hold::kIgnored) prospect.held_back += group.count;
  }
  std::set<std::string> paths;
  for (const Conflict& conflict : plan.conflicts) paths.insert(conflict.path);
  for (const ApplyPlan::Write& write : plan.writes) {
    const store::Change& change = write.item->change;
    if (!change.is_implied && !(write.merged && change.wanted.is_directory()))
      paths.insert(write.item->path);
  }
  for (const std::string& path : paths) {
    if (Protection::repository_of_data(path).empty()) {
      ++prospect.files;
    } else if (path.find("refs") != std::string::npos || base_name(path) == "HEAD") {
      prospect.moves_refs = true;
    }
  }
  return prospect;
}

void look_at_files(const Context& context, const store::TaskRecord& record, TaskStatus& status) {
  const store::Definition definition = record.definition();
  if (definition.roots.empty() || definition.has_image_folder() ||
      (store::has_ended(status.task.status) && (status.task.changes == 0 || record.applied_at()))) {
    status.unapplied.emplace();
  } else if (definition.stored_format == store::Definition::kFormat) {
    const Review review(context, record, {}, {.is_for_apply = true});
    status.branch = branch_of(review);
    status.unapplied = prospect_of(review);
  }
}

}  // namespace

Value TaskStatus::to_value() const {
  Value value = task.to_value();
  value.add("branch", branch.empty() ? Value() : Value(branch));
  Value prospect;
  if (unapplied) {
    Value conflicts = Value::Array{};
    for (const Conflict& conflict : unapplied->conflicts) conflicts.push(conflict.to_value());
    prospect = Object{{"files", unapplied->files},
                      {"refs", unapplied->moves_refs},
                      {"held_back", unapplied->held_back},
                      {"conflicts", std::move(conflicts)}};
  }
  value.add("unapplied", std::move(prospect));
  value.add("requests", engine::to_value(questions)["requests"]);
  return value;
}

std::vector<TaskStatus> project_status(const Context& context,
                                       const ProjectStatusRequest& request) {
  const Tasks tasks(context);
  const std::string project = project_of(context.caller.directory, context.caller);
  std::map<std::string, bool> is_in_project = {{"", false}};  // By workspace.
  std::vector<TaskStatus> statuses;
  for (store::Result& task : list_tasks(context, {.includes_ended = true}).tasks) {
    const auto [known, is_new] = is_in_project.try_emplace(task.workspace);
    // Outside git, each folder of a workspace is a project of its own.
    if (is_new) {
      known->second = project_of(task.workspace, context.caller) == project ||
                      (project == context.caller.directory &&
                       repository_top_of(project, context.caller).empty() &&
                       path_within(project, task.workspace));
    }
    if (!known->second) continue;
    TaskStatus status{std::move(task)};
    try {
      const store::TaskRecord record = tasks.find(status.task.id);
      look_at_files(context, record, status);
      if (status.task.status == store::Status::kWaiting)
        status.questions = questions_of(tasks, record);
    } catch (const Error& error) {
      context.warn(error.at("task " + status.task.id));
    }
    if (request.includes_settled || !store::has_ended(status.task.status) || !status.unapplied ||
        !status.unapplied->is_empty())
      statuses.push_back(std::move(status));
  }
  return statuses;
}

}  // namespace stockade::engine
