// set, add and remove.

#include <algorithm>
#include <optional>

#include "base/console.h"
#include "base/error.h"
#include "base/format.h"
#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "base/value.h"
#include "cli/invocation.h"
#include "engine/context.h"
#include "engine/harnesses/approvals.h"
#include "engine/policy/resolve.h"
#include "lab/commands/commands.h"
#include "lab/harness_editor.h"
#include "lab/gate.h"
#include "lab/patch.h"
#include "lab/schemas.h"
#include "policies/config.h"
#include "policies/harness/form.h"
#include "policies/harness/harness.h"
#include "store/result.h"

namespace stockade::lab {
namespace {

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

// What is there, or else its default.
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

Value patch_for(const cli::Invocation& invocation, const Value& document, const Caller& caller) {
  const std::vector<std::string> words(invocation.operands.begin() + 1, invocation.operands.end());
  if (const std::optional<std::string> file = invocation.value("--patch")) {
    if (!words.empty()) throw Error("there are both values and --patch", "give one or the other");
    return read_patch(*file, caller);
  }
  if (invocation.subcommand->name == "set") return setting(words);
  const Steps steps = steps_of(words[0]);
  if (invocation.subcommand->name == "add") return adding(document, steps, value_in(words[1]));
  if (words.size() == 2) return removing(document, steps, value_in(words[1]));
  if (!value_at(document, steps))
    throw Error(format("the harness has no {}", words[0]),
                "see what is there: stockade validate --json");
  return Value::Array{operation("remove", steps)};
}

}  // namespace

int edit(const cli::Invocation& invocation, const engine::Context& context) {
  const std::string path = normal_path(invocation.operands[0]);
  const LockedFolder locked(path, context.caller);
  policies::Harness harness;
  try {
    const Value patch = patch_for(invocation, document_of(locked.folder(), path), context.caller);
    harness = patched_harness(locked.folder(), patch, path);
    check_still_runs(locked.folder(), harness, context);
    const Gate gate(harness);  // For a slip in its lists.
  } catch (const Error& error) {
    engine::report_invalid(error, invocation.json);
    return store::kExitNo;
  }
  locked.write(harness.folder);
  const std::vector<std::string> asks = harness.asks(policies::Config::load(context.home.config),
                                                     policies::Harness::Judged::kByItself);
  const bool is_runnable = asks.empty() || engine::is_approved(context, harness);
  if (!is_runnable && !invocation.quiet)
    tell("the harness now needs approval for " + join(asks, "; "),
         "stockade approve " + shell_quoted(path));
  const Value report = Object{{"valid", true},
                              {"digest", harness.digest},
                              {"asks", Value::list(asks)},
                              {"runnable", is_runnable}};
  print(invocation.json ? to_indented_json(report) : harness.digest + "\n");
  return 0;
}

}  // namespace stockade::lab
