// What a harness defines itself: typed tools and skills.

#include "base/json.h"
#include "base/text.h"
#include "runtime/models/adapter.h"
#include "runtime/tools/tool.h"

#include "base/inside.h"

namespace stockade::runtime {
namespace {

// "task", "input", or "input.FIELD.FIELD...".
Value value_from(const std::string& source, const ToolContext& shop) {
  if (source == "task") return shop.task_id;
  const std::string input = read_file(AT_FDCWD, inside::kInput);
  if (source == "input") return input;
  Value value = parse_json(input, "the input");
  const std::vector<std::string_view> steps = split(source, '.');
  for (size_t step = 1; step < steps.size(); ++step) value = Value(field(value, steps[step]));
  if (value.is_null())
    throw Error(format("a tool's argument is fixed to {}, which the input does not have", source),
                "add it to the input");
  return value;
}

// The model is not shown what it cannot choose.
Value without(Value schema, const Value& fixed) {
  Object properties =
      field(schema, "properties").is<Object>() ? schema["properties"].members() : Object();
  Value::Array required = items_in(schema, "required");
  std::erase_if(properties,
                [&](const Value::Member& property) { return fixed.find(property.key); });
  std::erase_if(required, [&](const Value& name) { return fixed.find(name.text()); });
  schema.set("properties", std::move(properties));
  schema.set("required", std::move(required));
  return schema;
}

Tool typed_tool(const std::string& name, const Value& definition, const ToolContext& shop) {
  Value fixed = Object{};
  for (const auto& [argument, source] : definition["fixed"].members()) {
    fixed.add(argument, value_from(source.text(), shop));
    if (to_json(fixed[argument]).find(policies::Redactor::kMark) != std::string::npos)
      throw Error(format("{}: its argument {} is fixed to what is redacted", name, argument),
                  "take it out of [redact]");
  }
  const Value schema = without(definition["schema"], fixed);
  const auto act = [&shop, &definition, fixed, schema](Value arguments, const std::string& key) {
    for (const auto& [argument, value] : fixed.members()) arguments.set(argument, value);
    Value in_words = arguments;
    for (const Value::Member& property : schema["properties"].members()) {
      if (!in_words.find(property.key)) in_words.add(property.key, "");
    }
    Words words = definition["command"].texts();
    for (std::string& word : words) word = filled(word, in_words);
    const auto patience = definition["time"].is_null()
                              ? shop.patience()
                              : std::chrono::milliseconds(definition["time"].integer());
    return ToolResult::of(
        run({words, to_json(arguments), {{"STOCKADE_IDEMPOTENCY_KEY", key}}}, patience));
  };
  return {name, definition["description"].text(), schema,
          act,  definition["effectful"].flag(),   definition["effectful"].flag()};
}

// From its front matter, or else its first line.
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

void add_own_tools(Tools& tools, const ToolContext& shop) {
  for (const auto& [name, definition] : shop.agent["typed_tools"].members())
    tools.push_back(typed_tool(name, definition, shop));
  if (const Value& skills = shop.agent["skills"]; skills.is<Object>() && !skills.members().empty())
    tools.push_back(skill_tool(skills));
}

}  // namespace stockade::runtime
