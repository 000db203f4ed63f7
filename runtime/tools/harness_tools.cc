// The tools that a harness defines itself: typed tools and skills.

#include <chrono>

#include "base/error.h"
#include "base/inside.h"
#include "base/json.h"
#include "base/json_fields.h"
#include "base/text.h"
#include "runtime/tools/tool.h"

namespace stockade::runtime {
namespace {

// Returns the value of a fixed argument. `source` is "task", "input", or "input.FIELD.FIELD...".
Value value_from(const std::string& source, const ToolContext& context) {
  if (source == "task") return context.task_id;
  const std::string input = read_file(AT_FDCWD, inside::kInput);
  if (source == "input") return input;
  Value value = parse_json(input, "the input");
  const std::vector<std::string_view> steps = split(source, '.');
  for (size_t step = 1; step < steps.size(); ++step) value = Value(field_in(value, steps[step]));
  if (value.is_null())
    throw Error(format("a tool's argument is fixed to {}, which the input does not have", source),
                "add it to the input");
  return value;
}

// Returns the schema without the fixed arguments, which the model cannot choose.
Value without(Value schema, const Value& fixed) {
  Object properties =
      field_in(schema, "properties").is<Object>() ? schema["properties"].members() : Object();
  Value::Array required = items_in(schema, "required");
  std::erase_if(properties,
                [&](const Value::Member& property) { return fixed.find(property.key); });
  std::erase_if(required, [&](const Value& name) { return fixed.find(name.text()); });
  schema.set("properties", std::move(properties));
  schema.set("required", std::move(required));
  return schema;
}

Tool typed_tool(const std::string& name, const Value& definition, const ToolContext& context) {
  Value fixed = Object{};
  for (const auto& [argument, source] : definition["fixed"].members()) {
    fixed.add(argument, value_from(source.text(), context));
    if (to_json(fixed[argument]).find(policies::Redactor::kMark) != std::string::npos)
      throw Error(format("{}: its argument {} is fixed to what is redacted", name, argument),
                  "take it out of [redact]");
  }
  const Value schema = without(definition["schema"], fixed);
  const auto act = [&context, &definition, fixed, schema](Value arguments, const std::string& key) {
    for (const auto& [argument, value] : fixed.members()) arguments.set(argument, value);
    Value in_words = arguments;
    for (const Value::Member& property : schema["properties"].members()) {
      if (!in_words.find(property.key)) in_words.add(property.key, "");
    }
    Words words = definition["command"].texts();
    for (std::string& word : words) word = with_arguments(word, in_words);
    const auto timeout = definition["time"].is_null()
                             ? context.timeout()
                             : std::chrono::milliseconds(definition["time"].integer());
    return ToolResult::of(
        run({words, to_json(arguments), {{"STOCKADE_IDEMPOTENCY_KEY", key}}}, timeout));
  };
  return {name, definition["description"].text(), schema,
          act,  definition["effectful"].flag(),   definition["effectful"].flag()};
}

// Returns the description in a skill's front matter, or else the skill's first line.
std::string summary_of(const std::string& skill) {
  std::string_view first;
  for (const std::string_view line : split(skill, '\n')) {
    if (line.starts_with("description:")) return std::string(trim(line.substr(line.find(':') + 1)));
    if (first.empty() && !line.starts_with("---") && !line.starts_with("name:"))
      first = trim(line.substr(std::min(line.size(), line.find_first_not_of('#'))));
  }
  return std::string(first.substr(0, 200));
}

Tool skill_tool(const Value& skills) {
  std::string description =
      "Returns the guidance for one kind of work. Load a skill before doing what it covers:";
  for (const auto& [name, skill] : skills.members())
    description += format("\n- {}: {}", name, summary_of(skill["text"].text()));
  const auto load = [&skills](const Value& arguments, const std::string&) {
    const Value* skill = skills.find(arguments["name"].text());
    if (!skill) throw Error("there is no such skill");
    return ToolResult{
        format("{}\n[its files are in {}]", (*skill)["text"].text(), (*skill)["directory"].text()),
        Source::kOperator};
  };
  return {"load_skill", as_utf8(description), parameters({{"name", "string", "The skill."}}), load,
          false};
}

}  // namespace

void add_harness_tools(Tools& tools, const ToolContext& context) {
  for (const auto& [name, definition] : context.agent["typed_tools"].members())
    tools.push_back(typed_tool(name, definition, context));
  if (const Value& skills = context.agent["skills"];
      skills.is<Object>() && !skills.members().empty())
    tools.push_back(skill_tool(skills));
}

}  // namespace stockade::runtime
