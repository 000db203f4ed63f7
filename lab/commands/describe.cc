// init --describe: a model builds a harness inside a sandbox, with the commands that edit one.

#include <optional>

#include "base/console.h"
#include "base/error.h"
#include "base/format.h"
#include "base/json.h"
#include "base/os/process.h"
#include "base/path.h"
#include "base/text.h"
#include "base/value.h"
#include "engine/context.h"
#include "engine/harnesses/approvals.h"
#include "engine/harnesses/starter.h"
#include "engine/run/harness_plan.h"
#include "engine/run/run_plan.h"
#include "engine/scratch_directory.h"
#include "engine/workspace/apply.h"
#include "lab/catalog.h"
#include "lab/commands/commands.h"
#include "lab/commands/options.h"
#include "lab/harness_editor.h"
#include "lab/model_job.h"
#include "lab/unattended_task.h"
#include "policies/config.h"
#include "policies/harness/harness.h"
#include "policies/syntax.h"
#include "store/result.h"

namespace stockade::lab {
namespace {

// Where the model's task finds `stockade`, and beside it stockade-lab.
constexpr const char* kEditorDirectory = "/opt/stockade-lab";

constexpr const char* kAuthorInstructions =
    "You build a harness for Stockade, which runs an AI agent in a sandbox and then checks its "
    "work. The input has "
    "a description of the harness, and a catalog of what this host offers. A harness is one "
    "document with the keys "
    "agent (the work), policy (what it may reach) and acceptance (the evidence of success). One "
    "has been begun. "
    "Read the schema, then change it with set, add and remove, whose paths look like "
    "agent.instructions; an edit that "
    "would make it invalid is refused, with the reason. Write clear instructions, give it only the "
    "tools and grants "
    "that it needs, keep its provider, and add to acceptance.checks at least one check that a "
    "wrong result would fail.";

Value tool(const char* description, const Value::Array& words, const Value& properties) {
  Value::Array command = {join_path(kEditorDirectory, "stockade")};
  command.insert(command.end(), words.begin(), words.end());
  Value required = Value::Array{};
  for (const Value::Member& property : properties.members()) required.push(property.key);
  return Object{
      {"description", description},
      {"command", command},
      {"schema", Object{{"type", "object"}, {"properties", properties}, {"required", required}}}};
}

ModelJob builder(const engine::Starter& starter, const std::string& description,
                 const policies::Config& config) {
  const Value::Member path{"path", Object{{"type", "string"}}};
  const Value::Member value{"value", Object{{"description", "Any JSON value."}}};
  const Value tools = Object{
      {"schema",
       tool("Gives the JSON Schema of a part.", {"schema", "--", "{part}"},
            Object{{"part", Object{{"enum", Value::Array{"agent", "policy", "acceptance"}}}}})},
      {"set",
       tool("Sets a value.", {"set", "-q", ".", "--", "{path}", "{value}"}, Object{path, value})},
      {"add", tool("Adds to a list, or adds a named table.",
                   {"add", "-q", ".", "--", "{path}", "{value}"}, Object{path, value})},
      {"remove", tool("Removes a key, or an item of a list by its index.",
                      {"remove", "-q", ".", "--", "{path}"}, Object{path})}};
  const Value check = Object{{"name", "the harness has a check"},
                             {"path", "acceptance.toml"},
                             {"matches", R"((?m)^\[\[checks\]\])"}};
  return {Object{{"instructions", kAuthorInstructions},
                 {"provider", starter.provider},
                 {"model", starter.model},
                 {"typed_tools", tools},
                 {"max_turns", 40},
                 {"max_result", "64KiB"}},
          Object{{"retries", 2}, {"checks", Value::Array{check}}}, "builder",
          to_indented_json(Object{{"description", description},
                                  {"catalog", catalog(config)},
                                  {"harness", document_of(starter.folder, ".")}})};
}

}  // namespace

int describe_command(const protocol::CommandLine& line, const engine::Context& context) {
  const std::string description(
      policies::plain_text(line.value("--describe").value_or(""), "--describe"));
  if (trim(description).empty())
    throw Error("--describe is empty", "say what the harness is to do");
  engine::InitRequest request{.provider = line.value("--provider"), .model = line.value("--model")};
  if (!line.operands.empty()) request.folder = line.operands[0];
  const policies::Config config = policies::Config::load(context.home.config);
  engine::Starter starter = engine::plan_starter(context, request);
  starter.folder.files["acceptance.toml"].bytes =
      "# The evidence of success. The agent sees neither this file nor checks/.\n";
  const engine::ScratchDirectory scratch(context);
  const std::string draft = join_path(scratch.path(), "harness");
  engine::Starter{draft, starter.folder}.write(context.caller);

  ModelJob job = builder(starter, description, config);
  job.grants.set("providers", starter.provider);
  job.grants.set("files.workspace", draft);
  for (const char* program : {"stockade", "stockade-lab"})
    job.grants.set("files.read",
                   format("{}:{}", sibling_program(program), join_path(kEditorDirectory, program)));

  const engine::RunPlan plan = job.plan(model_job_options(line), context);
  if (!line.quiet) tell(format("{} is building it, in a sandbox", starter.model));
  const store::Result result = run_to_end(context, plan);
  if (result.status == store::Status::kRefused) throw Error(result.reason, result.cure);

  std::optional<policies::Harness> built;
  try {
    if (result.status != store::Status::kSuccess) throw Error(result.reason);
    const engine::ApplyResult applied = engine::apply_changes(context, {.task = result.id});
    if (!applied.conflicts.empty()) throw engine::conflict_error(applied.conflicts);
    built = engine::read_harness(draft, context.caller);
    policies::Policy policy = built->policy;
    engine::check_harness_can_run(context, config, *built, policy, false);
  } catch (const Error& error) {
    return report_rejection(
        error.at("the model built no working harness").with_cure("see stockade logs " + result.id),
        line.json);
  }
  starter.folder = built->folder;
  starter.write(context.caller);
  const std::vector<std::string> asks = built->asks(config, policies::Harness::CallerChecks::kNone);
  if (line.json)
    print(to_indented_json(Object{{"path", starter.path},
                                  {"digest", built->digest},
                                  {"asks", Value::list(asks)},
                                  {"task", result.id}}));
  if (line.quiet) return 0;
  tell(format("made {}; a model wrote its checks, so read them before you trust a success",
              shell_quoted(starter.path)));
  if (!asks.empty())
    tell("it needs approval for " + join(asks, "; "),
         "stockade approve " + shell_quoted(starter.path));
  return 0;
}

}  // namespace stockade::lab
