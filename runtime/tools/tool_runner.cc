#include "runtime/tools/tool_runner.h"

#include <algorithm>
#include <thread>

#include "base/digest.h"
#include "base/json.h"
#include "base/text.h"
#include "policies/harness/form.h"
#include "policies/harness/recall.h"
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

// Within a command, a value is one quoted word.
Value filled_in(const Value& pattern, const Value& arguments) {
  Value quoted = Object{};
  for (const auto& [name, value] : arguments.members())
    quoted.add(name, shell_quoted(filled(format("{{{}}}", name), arguments)));
  Value made = Object{};
  for (const auto& [key, value] : pattern.members())
    made.add(key, value.is<std::string>()
                      ? Value(filled(value.text(), key == "command" ? quoted : arguments))
                      : value);
  return made;
}

}  // namespace

Toolbox::Toolbox(const ToolContext& shop, Conversation& conversation, const Replay* replay)
    : shop_(shop),
      conversation_(conversation),
      replay_(replay),
      handles_(shop.agent["max_result"].as<size_t>()) {
  for (const auto add :
       {add_shell_tool, add_file_tools, add_web_tool, add_job_tools, add_own_tools, add_mcp_tools})
    add(tools_, shop);
  for (const auto& [name, definition] : shop.agent["playbooks"].members())
    tools_.push_back(playbook(name, definition));
  tools_.push_back(handles_.tool());
  if (const Value* recalled = shop.agent.find("recalled")) answer_from_record(tools_, *recalled);
  for (const std::string& name : shop.agent["ask"].texts()) {
    if (!find(name) && !replay)
      throw Error(format("ask: there is no tool {}", name), "correct it in agent.toml");
  }
}

Value::Array Toolbox::offered() const {
  Value::Array all;
  for (const Tool& tool : tools_) {
    if (tool.name != "read_result" || !handles_.is_empty())
      all.emplace_back(Object{
          {"name", tool.name}, {"description", tool.description}, {"parameters", tool.parameters}});
  }
  return all;
}

const Tool* Toolbox::find(const std::string& name) const {
  const auto found = std::ranges::find(tools_, name, &Tool::name);
  return found == tools_.end() ? nullptr : &*found;
}

void Toolbox::carry_out(const Value::Array& calls) {
  const auto runs_alone = [&](const Value& call) {
    const Tool* tool = find(call["name"].text());
    return !tool || tool->is_effectful;
  };
  for (auto call = calls.begin(); call != calls.end();) {
    std::vector<Job> jobs = {prepare(*call)};
    const size_t most = runs_alone(*call) ? 1 : kMostAtOnce;
    for (++call; call != calls.end() && !runs_alone(*call) && jobs.size() < most; ++call)
      jobs.push_back(prepare(*call));
    {
      std::vector<std::jthread> others;
      for (size_t index = 1; index < jobs.size(); ++index)
        others.emplace_back(perform, std::ref(jobs[index]));
      perform(jobs[0]);
    }
    for (Job& job : jobs) finish(job);
  }
}

// A call that makes no sense is the model's to correct, so it is told rather than stopped.
Toolbox::Job Toolbox::prepare(const Value& call) {
  Job job{call["id"].text(), call["name"].text(), find(call["name"].text())};
  const bool is_of_far_server = !job.tool && job.name.find("__") != std::string::npos;
  if (replay_ && (is_of_far_server || (job.tool && job.tool->reaches_out))) {
    job.tool = nullptr;
    return job;
  }
  try {
    if (!job.tool) throw Error(format("there is no tool \"{}\"", job.name));
    if (!call["is_json"].flag())
      throw Error("the arguments must be one JSON object, and these are not: " +
                  call["arguments"].text().substr(0, 200));
    job.arguments = admit(*job.tool, parse_json(call["arguments"].text(), "arguments"));
  } catch (const Error& error) {
    job.result = failure(error);
    return job;
  }
  begin(job);
  return job;
}

Value Toolbox::admit(const Tool& tool, Value arguments) {
  const Guards& guards = shop_.guards;
  arguments = guards.redactor().value(guards.through_hooks(
      "before_tool",
      Object{{"tool", tool.name}, {"arguments", std::move(arguments)}})["arguments"]);
  const std::string objection =
      tool.checks_own_arguments
          ? ""
          : schemas_.try_emplace(tool.name, tool.parameters).first->second.objection_to(arguments);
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
  if (std::ranges::none_of(shop_.agent["ask"].texts(), is_guarded) || replay_) return arguments;
  if (call.size() > kLongestQuestion)
    throw Error("it needs the operator's approval, and is too long to be shown for that");
  const Value answer = shop_.link.call(protocol::from_loop::kAsk, {{"target", call}}).body;
  if (!answer["granted"].flag())
    throw Error("it needs the operator's approval, and " + answer["reason"].text());
  return arguments;
}

// The key changes only once the same call has been done, so a second try is known for one.
void Toolbox::begin(Job& job) {
  const std::string signature = policies::recall_key(job.name, job.arguments).substr(0, 32);
  job.key = sha256_hex(format("{} {} {}", conversation_.lineage(), signature,
                              conversation_.times_done(signature)))
                .substr(0, 32);
  if (job.tool->is_effectful)
    conversation_.add({{"kind", "call"},
                       {"id", job.id},
                       {"tool", job.name},
                       {"arguments", to_json(job.arguments)},
                       {"signature", signature},
                       {"key", job.key}});
}

void Toolbox::perform(Job& job) {
  try {
    if (!job.result && job.tool) job.result = job.tool->run(job.arguments, job.key);
  } catch (...) {
    job.result = failure(current_error());
  }
}

void Toolbox::finish(Job& job) {
  if (!job.result) return conversation_.add(replay_->result_of(job.id).members());
  const Guards& guards = shop_.guards;
  ToolResult& result = *job.result;
  try {
    result.text =
        guards
            .through_hooks("after_tool", Object{{"tool", job.name},
                                                {"arguments", job.arguments},
                                                {"result", as_utf8(result.text)}})["result"]
            .text();
    if (const auto message = guards.objection("tool_result", result.text))
      throw Error("a guardrail withheld the result: " + *message);
  } catch (const Error& error) {
    result.text = failure(error).text;
  }
  result.text = as_utf8(guards.redactor().text(std::move(result.text)));
  record(job.id, job.name, result);
  if (replay_) replay_->compare(conversation_.context().back());
}

void Toolbox::record(const std::string& id, const std::string& tool, const ToolResult& whole) {
  ToolResult result = whole;
  const bool is_flagged = result.source > Source::kUser && reads_like_instruction(result.text);
  handles_.shorten(result, id);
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

void Toolbox::account_for(const std::vector<Value>& calls) {
  for (const Value& call : calls) {
    const bool was_begun = conversation_.was_begun(call["id"].text());
    record(call["id"].text(), call["name"].text(),
           {was_begun ? "The task was stopped while this ran."
                      : "The task was stopped first, so this had no effect.",
            Source::kOperator, was_begun ? Outcome::kUnknown : Outcome::kNotDone});
  }
}

// Each step is admitted as a call of the model's would be.
Tool Toolbox::playbook(const std::string& name, const Value& definition) {
  Value properties = Object{};
  for (const std::string& parameter : definition["parameters"].texts())
    properties.add(parameter, Object{{"type", "string"}});
  const auto play = [this, &definition](const Value& arguments, const std::string& key) {
    ToolResult all{.source = Source::kOperator};
    size_t number = 0;
    for (const Value& step : definition["steps"].items()) {
      const Tool* tool = find(step["tool"].text());
      if (!tool) throw Error(format("there is no tool \"{}\"", step["tool"].text()));
      Job job{.tool = tool, .key = sha256_hex(format("{} {}", key, ++number)).substr(0, 32)};
      try {
        job.arguments = admit(*tool, filled_in(step["arguments"], arguments));
      } catch (const Error& error) {
        job.result = failure(error);
      }
      perform(job);
      all = {format("{}step {}, {}:\n{}\n", all.text, number, tool->name, job.result->text),
             std::max(all.source, job.result->source), job.result->outcome, all.versions, all.jobs};
      for (const Value::Member& version : job.result->versions)
        std::erase_if(all.versions,
                      [&](const Value::Member& old) { return old.key == version.key; });
      std::ranges::copy(job.result->versions, std::back_inserter(all.versions));
      std::ranges::copy(job.result->jobs, std::back_inserter(all.jobs));
      for (const auto& [path, version] : job.result->versions)
        conversation_.note_version(path, version.text());
      if (all.outcome != Outcome::kDone) break;
    }
    return all;
  };
  const bool reaches_out = std::ranges::any_of(definition["steps"].items(), [&](const Value& step) {
    const Tool* tool = find(step["tool"].text());
    return !tool || tool->reaches_out;
  });
  return {
      name,
      definition["description"].text(),
      Object{
          {"type", "object"}, {"properties", properties}, {"required", definition["parameters"]}},
      play,
      true,
      reaches_out};
}

}  // namespace stockade::runtime
