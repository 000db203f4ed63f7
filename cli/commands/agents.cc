// The commands that start a coding agent.

#include <unistd.h>

#include <list>

#include "base/console.h"
#include "base/text.h"
#include "cli/agent/session.h"
#include "cli/commands/start_options.h"
#include "cli/run/run.h"
#include "engine/agents/agents.h"
#include "engine/agents/definition.h"
#include "engine/agents/project_settings.h"

namespace stockade::cli {
namespace {

// Returns the task that --continue or --resume means.
std::optional<store::Result> earlier_session(const Invocation& invocation,
                                             const engine::Context& context) {
  const std::optional<std::string> named = invocation.value("--resume");
  if (!named && !invocation.has("--continue")) {
    if (invocation.has("--sync")) throw Error("--sync is for an earlier task", "add --continue");
    return std::nullopt;
  }
  if (!named) return engine::last_task_of_agent(context, invocation.name);
  const engine::Tasks tasks(context);
  store::Result task = tasks.state_of(tasks.find_with_turn(*named));
  if (task.labels[engine::kAgentLabel] != invocation.name)
    throw Error(format("--resume: task {} is not one of {}'s", task.id, invocation.name),
                "use stockade resume");
  if (named->find('@') != std::string::npos)
    task = {.id = *named, .status = store::Status::kCheckpoint};
  return task;
}

int attach_to_agent(const Invocation& invocation, const engine::Context& context,
                    const std::string& id) {
  const bool has_more = !invocation.command.empty() || !invocation.policy.settings.empty() ||
                        !invocation.policy.files.empty() || invocation.options.size() > 1;
  if (has_more || !can_attend_session())
    throw Error(ErrorKind::kConflict, format("task {} is still running", id),
                format("stockade attach {0}, stockade grant {0}, or end it first", id));
  const Invocation attach = parse_command_line({"attach", id});
  return attach.subcommand->act(attach, context);
}

void save_flags(const Invocation& invocation, const engine::Context& context,
                const engine::RunPlan& plan) {
  for (const auto& [flag, values] : invocation.options) {
    if (!is_among(flag, "--save --continue --resume") && !invocation.quiet)
      tell(format("warning: {} is no part of a policy, and is not saved", flag));
  }
  engine::check_plan(context, plan, invocation.value("--digest"));
  const std::string path = engine::save_for_project(
      context, context.caller.expand(plan.policy.files.workspace.path), invocation.policy);
  if (!invocation.quiet) tell("saved for this project, in " + path);
}

int agent_command(const Invocation& invocation, const engine::Context& context) {
  const std::optional<store::Result> earlier = earlier_session(invocation, context);
  if (earlier && !store::has_ended(earlier->status))
    return attach_to_agent(invocation, context, earlier->id);
  const bool is_session = can_attend_session() && !invocation.has("--detach");
  const auto make_plan = [&] {
    engine::StartRequest request =
        start_request_of(invocation, context.caller, protocol::Origin::kNew);
    if (earlier) {
      request.origin = protocol::Origin::kResume;
      request.origin_task = earlier->id;
    }
    request.detached = request.detached || is_session;
    request.wants_terminal = request.detached;
    engine::RunPlan plan = engine::plan_agent(context, invocation.name, std::move(request));
    if (invocation.has("--save")) save_flags(invocation, context, plan);
    return plan;
  };
  return run_plan(invocation, context, make_plan, is_session);
}

Subcommand agent_entry(std::string_view name, std::string_view help, std::string_view example) {
  std::vector<Option> options = start_options(
      {{"-c,--continue", "", "Return to this project's last conversation and its files"},
       {"--resume", "ID[@N]", "Return to that task, or go on from one of its turns"},
       {"--save", "", "Keep the policy's flags for this project"},
       kSync,
       kRegrant});
  std::erase_if(options, [](const Option& option) {
    return is_among(option.flag, "--input --input-file -t,--tty");
  });
  return {.name = name,
          .usage = "[OPTIONS] [-- ARGUMENTS...]",
          .help = help,
          .act = agent_command,
          .options = std::move(options),
          .takes_policy = true,
          .takes_command = true,
          .group = Subcommand::Group::kAgents,
          .example = example};
}

}  // namespace

std::vector<Subcommand> agent_commands() {
  return {agent_entry("claude", "Run Claude Code on a copy of this repository",
                      "stockade claude\nstockade claude --continue"),
          agent_entry("codex", "Run Codex on a copy of this repository",
                      "stockade codex --cost 5 --save"),
          agent_entry("opencode", "Run opencode on a copy of this repository",
                      "stockade opencode -- run 'Make the tests pass'")};
}

const Subcommand* users_agent_command(const std::string& name) {
  static std::list<std::pair<std::string, Subcommand>> entries;
  if (!engine::AgentDefinition::exists(name, engine::Context::of_this_process().home.config))
    return nullptr;
  auto& [kept, entry] = entries.emplace_back(name, Subcommand());
  entry =
      agent_entry(kept, "Run that agent on a copy of this repository", "stockade NAME --continue");
  return &entry;
}

}  // namespace stockade::cli
