// set, add and remove: each makes a JSON Patch from its operands, and applies it to a harness.

#include <algorithm>
#include <functional>
#include <optional>

#include "base/console.h"
#include "base/error.h"
#include "base/format.h"
#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "base/value.h"
#include "engine/context.h"
#include "engine/harnesses/approvals.h"
#include "lab/commands/commands.h"
#include "lab/gate.h"
#include "lab/harness_editor.h"
#include "lab/patch.h"
#include "lab/schemas.h"
#include "policies/config.h"
#include "policies/harness/form.h"
#include "policies/harness/harness.h"

namespace stockade::lab {
namespace {

// A word is JSON if it parses as JSON, and text otherwise.
Value value_in(const std::string& word) {
  if (as_utf8(word) != word) throw Error("the value is not UTF-8", "convert it");
  try {
    return parse_json(word, "the value");
  } catch (const Error&) {
    return word;
  }
}

Value operation(const char* name, const Steps& steps, const Value& value = {}) {
  return Object{{"op", name}, {"path", pointer_to(steps)}, {"value", value}};
}

Value::Array setting(const std::vector<std::string>& words) {
  if (words.empty() || words.size() % 2 != 0)
    throw Error("each path needs a value", "stockade set HARNESS agent.max_turns 9");
  Value::Array patch;
  for (size_t index = 0; index < words.size(); index += 2)
    patch.push_back(operation("replace", steps_of(words[index]), value_in(words[index + 1])));
  return patch;
}

const Value* value_or_default(const Value& document, const Steps& steps) {
  const Value* found = value_at(document, steps);
  return found ? found : schema_at(steps).find("default");
}

Value::Array adding(const Value& document, const Steps& steps, const Value& value) {
  const Value* found = value_or_default(document, steps);
  if (found ? !found->is<Value::Array>() : to_json(schema_at(steps)["type"]) != "\"array\"") {
    if (value_at(document, steps))
      throw Error(format("{} is there already, and is no list", join(steps, ".")),
                  "change it with stockade set");
    return {operation("add", steps, value)};
  }
  Value::Array items = found ? found->items() : Value::Array();
  const bool is_set = schema_at(steps).find("uniqueItems");
  for (const Value& item : value.is<Value::Array>() ? value.items() : Value::Array{value}) {
    if (!is_set ||
        std::ranges::none_of(items, [&](const Value& old) { return policies::is_same(old, item); }))
      items.push_back(item);
  }
  return {operation("add", steps, items)};
}

Value::Array removing(const Value& document, const Steps& steps, const Value& value) {
  const Value* found = value_or_default(document, steps);
  Value::Array items = found && found->is<Value::Array>() ? found->items() : Value::Array();
  const auto is_meant = [&](const Value& item) {
    return policies::is_same(item, value) ||
           (item.is<Object>() && policies::is_same(item["name"], value));
  };
  if (std::erase_if(items, is_meant) == 0)
    throw Error(format("{} is no list that has {}", join(steps, "."), to_json(value)),
                "see what is there: stockade validate --json");
  return {operation("replace", steps, items)};
}

// Changes the harness that the command line names, by the patch that `patch_for` makes from its
// document. An edit that would leave the harness invalid changes nothing.
int edit(const protocol::CommandLine& line, const engine::Context& context,
         const std::function<Value(const Value& document)>& patch_for) {
  const std::string path = normal_path(line.operands[0]);
  const LockedFolder locked(path, context);
  policies::Harness harness;
  try {
    harness = patched_harness(locked.folder(), patch_for(document_of(locked.folder(), path)), path);
    check_still_runs(locked.folder(), harness, context);
    const Gate gate(harness);  // Refuses an unknown field in acceptance.mutable or .frozen.
  } catch (const Error& error) {
    return report_rejection(error, line.json);
  }
  locked.write(harness.folder);
  const std::vector<std::string> asks = harness.asks(policies::Config::load(context.home.config),
                                                     policies::Harness::CallerChecks::kNone);
  const bool is_runnable = asks.empty() || engine::is_approved(context, harness);
  if (!is_runnable && !line.quiet)
    tell("the harness now needs approval for " + join(asks, "; "),
         "stockade approve " + shell_quoted(path));
  const Value report = Object{{"valid", true},
                              {"digest", harness.digest},
                              {"asks", Value::list(asks)},
                              {"runnable", is_runnable}};
  print(line.json ? to_indented_json(report) : harness.digest + "\n");
  return 0;
}

}  // namespace

int set_command(const protocol::CommandLine& line, const engine::Context& context) {
  const std::vector<std::string> words(line.operands.begin() + 1, line.operands.end());
  const std::optional<std::string> file = line.value("--patch");
  return edit(line, context, [&](const Value&) -> Value {
    if (!file) return setting(words);
    if (!words.empty()) throw Error("there are both values and --patch", "give one or the other");
    return read_patch(*file, context.caller);
  });
}

int add_command(const protocol::CommandLine& line, const engine::Context& context) {
  return edit(line, context, [&](const Value& document) {
    return adding(document, steps_of(line.operands[1]), value_in(line.operands[2]));
  });
}

int remove_command(const protocol::CommandLine& line, const engine::Context& context) {
  return edit(line, context, [&](const Value& document) {
    const Steps steps = steps_of(line.operands[1]);
    if (line.operands.size() == 3) return removing(document, steps, value_in(line.operands[2]));
    if (!value_at(document, steps))
      throw Error(format("the harness has no {}", line.operands[1]),
                  "see what is there: stockade validate --json");
    return Value::Array{operation("remove", steps)};
  });
}

}  // namespace stockade::lab
