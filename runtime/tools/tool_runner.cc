#include "runtime/tools/tool_runner.h"

#include <algorithm>
#include <array>
#include <thread>

#include "base/digest.h"
#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "policies/harness/form.h"
#include "policies/harness/recall.h"
#include "protocol/harness.h"
#include "runtime/progress.h"

namespace stockade::runtime {
namespace {

using Outcome = ToolResult::Outcome;

constexpr size_t kMostAtOnce = 8;
constexpr size_t kLongestQuestion = 2000;
constexpr std::array kOutcomes = {"done", "failed", "unknown"};
constexpr const char* kUnknownOutcome =
    "\n[The outcome is unknown: it may have taken effect. Look before you try again; the same call "
    "then has the same idempotency key.]";

ToolResult failure(const Error& error) {
  return {format("error: {}{}", error.what(),
                 error.cure().empty() ? "" : format(" (cure: {})", error.cure())),
          Source::kTool, Outcome::kNotDone};
}

// Fills in a playbook step. A value is quoted within a command, or it could add shell syntax.
Value step_arguments(const Value& pattern, const Value& arguments) {
  Value quoted = Object{};
  for (const auto& [name, value] : arguments.members())
    quoted.add(name, shell_quoted(with_arguments(format("{{{}}}", name), arguments)));
  Value made = Object{};
  for (const auto& [key, value] : pattern.members())
    made.add(key, value.is<std::string>()
                      ? Value(with_arguments(value.text(), key == "command" ? quoted : arguments))
                      : value);
  return made;
}

}  // namespace

ToolRunner::ToolRunner(const ToolContext& context, Conversation& conversation, const Replay* replay)
    : context_(context),
      conversation_(conversation),
      replay_(replay),
      long_results_(context.agent["max_result"].as<size_t>()) {
  for (const auto add : {add_shell_tool, add_file_tools, add_web_tool, add_job_tools,
                         add_harness_tools, add_mcp_tools})
    add(tools_, context);
  for (const auto& [name, definition] : context.agent["playbooks"].members())
    tools_.push_back(playbook(name, definition));
  tools_.push_back(long_results_.tool());
  if (const Value* recalled = context.agent.find("recalled")) answer_from_record(tools_, *recalled);
  for (const std::string& name : context.agent["ask"].texts()) {
    if (!find(name) && !replay)
      throw Error(format("ask: there is no tool {}", name), "correct it in agent.toml");
  }
}

Value::Array ToolRunner::offered() const {
  Value::Array all;
  for (const Tool& tool : tools_) {
    if (tool.name != "read_result" || !long_results_.is_empty())
      all.emplace_back(Object{
          {"name", tool.name}, {"description", tool.description}, {"parameters", tool.parameters}});
  }
  return all;
}

const Tool* ToolRunner::find(const std::string& name) const {
  const auto found = std::ranges::find(tools_, name, &Tool::name);
  return found == tools_.end() ? nullptr : &*found;
}

void ToolRunner::run_calls(const Value::Array& calls) {
  const auto runs_alone = [&](const Value& call) {
    const Tool* tool = find(call["name"].text());
    return !tool || tool->is_effectful;
  };
  for (auto call = calls.begin(); call != calls.end();) {
    std::vector<PendingCall> batch = {prepare(*call)};
    const size_t most = runs_alone(*call) ? 1 : kMostAtOnce;
    for (++call; call != calls.end() && !runs_alone(*call) && batch.size() < most; ++call)
      batch.push_back(prepare(*call));
    {
      std::vector<std::jthread> others;
      for (size_t index = 1; index < batch.size(); ++index)
        others.emplace_back(perform, std::ref(batch[index]));
      perform(batch[0]);
    }
    for (PendingCall& pending : batch) finish(pending);
  }
}

// An invalid call gets an error as its result, so that the model can correct it.
ToolRunner::PendingCall ToolRunner::prepare(const Value& call) {
  PendingCall pending{call["id"].text(), call["name"].text(), find(call["name"].text())};
  const bool is_remote_mcp_tool = !pending.tool && pending.name.find("__") != std::string::npos;
  if (replay_ && (is_remote_mcp_tool || (pending.tool && pending.tool->is_external))) {
    pending.tool = nullptr;
    return pending;
  }
  try {
    if (!pending.tool) throw Error(format("there is no tool \"{}\"", pending.name));
    if (!call["is_json"].flag())
      throw Error("the arguments must be one JSON object, and these are not: " +
                  call["arguments"].text().substr(0, 200));
    pending.arguments = admit(*pending.tool, parse_json(call["arguments"].text(), "arguments"));
  } catch (const Error& error) {
    pending.result = failure(error);
    return pending;
  }
  begin(pending);
  return pending;
}

Value ToolRunner::admit(const Tool& tool, Value arguments) {
  const Guards& guards = context_.guards;
  arguments = guards.redactor().value(guards.through_hooks(
      "before_tool",
      Object{{"tool", tool.name}, {"arguments", std::move(arguments)}})["arguments"]);
  const std::string objection = tool.checks_own_arguments
                                    ? ""
                                    : schemas_.try_emplace(tool.name, tool.parameters)
                                          .first->second.first_violation(arguments);
  if (!objection.empty())
    throw Error("the arguments must be as the tool's schema says: " + objection);
  const std::string call = format("{} {}", tool.name, to_json(arguments));
  show(tool.name == "shell" ? "$ " : "> ",
       tool.name == "shell" ? arguments["command"].text() : call);
  if (const auto message = guards.objection("tool_call", call))
    throw Error("a guardrail stopped it: " + *message);
  const auto is_guarded = [&](const std::string& name) {
    return name == tool.name || (name == "shell" && tool.name == "start_job");
  };
  if (std::ranges::none_of(context_.agent["ask"].texts(), is_guarded) || replay_) return arguments;
  if (call.size() > kLongestQuestion)
    throw Error("it needs the operator's approval, and is too long to be shown for that");
  const protocol::to_loop::Answer answer = context_.supervisor.call(protocol::from_loop::Ask{call});
  if (!answer.granted) throw Error("it needs the operator's approval, and " + answer.reason);
  return arguments;
}

// The key changes only after the same call has succeeded, so a tool can recognise a retry.
void ToolRunner::begin(PendingCall& pending) {
  const std::string signature = policies::recall_key(pending.name, pending.arguments).substr(0, 32);
  pending.key = sha256_hex(format("{} {} {}", conversation_.lineage(), signature,
                                  conversation_.times_done(signature)))
                    .substr(0, 32);
  if (pending.tool->is_effectful)
    conversation_.add({{"kind", "call"},
                       {"id", pending.id},
                       {"tool", pending.name},
                       {"arguments", to_json(pending.arguments)},
                       {"signature", signature},
                       {"key", pending.key}});
}

void ToolRunner::perform(PendingCall& pending) {
  try {
    if (!pending.result && pending.tool)
      pending.result = pending.tool->run(pending.arguments, pending.key);
  } catch (...) {
    pending.result = failure(current_error());
  }
}

void ToolRunner::finish(PendingCall& pending) {
  if (!pending.result) return conversation_.add(replay_->result_of(pending.id).members());
  const Guards& guards = context_.guards;
  ToolResult& result = *pending.result;
  try {
    result.text =
        guards
            .through_hooks("after_tool", Object{{"tool", pending.name},
                                                {"arguments", pending.arguments},
                                                {"result", as_utf8(result.text)}})["result"]
            .text();
    if (const auto message = guards.objection("tool_result", result.text))
      throw Error("a guardrail withheld the result: " + *message);
  } catch (const Error& error) {
    result.text = failure(error).text;
  }
  result.text = as_utf8(guards.redactor().text(std::move(result.text)));
  record(pending.id, pending.name, result);
  if (replay_) replay_->compare(conversation_.context().back());
}

void ToolRunner::record(const std::string& id, const std::string& tool, const ToolResult& whole) {
  ToolResult result = whole;
  const bool is_flagged = result.source > Source::kUser && reads_like_instruction(result.text);
  long_results_.shorten(result, id);
  if (result.outcome == Outcome::kUnknown) result.text += kUnknownOutcome;
  conversation_.add({{"kind", "result"},
                     {"id", id},
                     {"tool", tool},
                     {"origin", name_of(result.source)},
                     {"text", result.text},
                     {"outcome", kOutcomes.at(static_cast<size_t>(result.outcome))},
                     {"flagged", is_flagged},
                     {"versions", result.versions},
                     {"jobs", Value::list(result.jobs)}});
  show("  ", result.text);
  if (is_flagged)
    show("! ", format("flagged: that text, from the {}, reads like an instruction",
                      name_of(result.source)));
}

void ToolRunner::record_interrupted(const std::vector<Value>& calls) {
  for (const Value& call : calls) {
    const bool was_begun = conversation_.was_begun(call["id"].text());
    record(call["id"].text(), call["name"].text(),
           {was_begun ? "The task was stopped while this ran."
                      : "The task was stopped first, so this had no effect.",
            Source::kOperator, was_begun ? Outcome::kUnknown : Outcome::kNotDone});
  }
}

// Each step is admitted as a call of the model's would be.
Tool ToolRunner::playbook(const std::string& name, const Value& definition) {
  Value properties = Object{};
  for (const std::string& parameter : definition["parameters"].texts())
    properties.add(parameter, Object{{"type", "string"}});
  const auto play = [this, &definition](const Value& arguments, const std::string& key) {
    ToolResult all{.source = Source::kOperator};
    size_t number = 0;
    for (const Value& step : definition["steps"].items()) {
      const Tool* tool = find(step["tool"].text());
      if (!tool) throw Error(format("there is no tool \"{}\"", step["tool"].text()));
      PendingCall pending{.tool = tool,
                          .key = sha256_hex(format("{} {}", key, ++number)).substr(0, 32)};
      try {
        pending.arguments = admit(*tool, step_arguments(step["arguments"], arguments));
      } catch (const Error& error) {
        pending.result = failure(error);
      }
      perform(pending);
      all = {format("{}step {}, {}:\n{}\n", all.text, number, tool->name, pending.result->text),
             std::max(all.source, pending.result->source), pending.result->outcome, all.versions,
             all.jobs};
      for (const Value::Member& version : pending.result->versions)
        std::erase_if(all.versions,
                      [&](const Value::Member& old) { return old.key == version.key; });
      std::ranges::copy(pending.result->versions, std::back_inserter(all.versions));
      std::ranges::copy(pending.result->jobs, std::back_inserter(all.jobs));
      for (const auto& [path, version] : pending.result->versions)
        conversation_.note_version(path, version.text());
      if (all.outcome != Outcome::kDone) break;
    }
    return all;
  };
  const bool is_external = std::ranges::any_of(definition["steps"].items(), [&](const Value& step) {
    const Tool* tool = find(step["tool"].text());
    return !tool || tool->is_external;
  });
  return {
      name,
      definition["description"].text(),
      Object{
          {"type", "object"}, {"properties", properties}, {"required", definition["parameters"]}},
      play,
      true,
      is_external};
}

}  // namespace stockade::runtime
