#include "lab/patch.h"

#include <fcntl.h>
#include <re2/re2.h>
#include <unistd.h>

#include <ranges>

#include "base/error.h"
#include "base/format.h"
#include "base/json.h"
#include "base/os/fd.h"
#include "base/text.h"
#include "lab/schemas.h"
#include "policies/harness/form.h"
#include "policies/syntax.h"

// nlohmann/json 3.11 asserts on some bad patches, which would abort the program.
static void need(bool holds) {
  if (!holds) throw stockade::Error("it does not fit the harness");
}
#define JSON_ASSERT(holds) need(holds)
#include <nlohmann/json.hpp>

namespace stockade::lab {
namespace {

using Json = nlohmann::json;

constexpr size_t kMostOperations = 100;
constexpr size_t kLargestDocument = 4 * policies::kMaxDefinitionSize;

Json json_operation(const char* name, const Steps& steps, const Value& value) {
  return Json::parse(to_json(Object{{"op", name}, {"path", pointer_to(steps)}, {"value", value}}));
}

// Returns the operation, preceded by others that create the tables and lists on its path.
Json with_preparations(const Value& document, const Value& given) {
  const std::string& name = given["op"].text();
  const std::string& path = given["path"].text();
  if (!path.starts_with('/'))
    throw Error(format("\"{}\" is no path within the harness", path),
                "write it as /agent/instructions");
  const Steps steps = steps_of(path);
  Json all = Json::array();
  bool is_key = false;
  for (auto end = steps.begin() + 1; end != steps.end() && !is_among(name, "remove test"); ++end) {
    const Steps way(steps.begin(), end);
    const Value* found = value_at(document, way);
    const Value& known = schema_at(way);
    const bool is_list = found ? found->is<Value::Array>() : to_json(known["type"]) == "\"array\"";
    is_key = !is_list;
    if (found && !is_list && !found->is<Object>())
      throw Error(format("{} is no table or list", join(way, ".")), "replace it whole");
    if (found) continue;
    all.push_back(json_operation("add", way,
                                 known.find("default") ? known["default"]
                                 : is_list             ? Value(Value::Array{})
                                                       : Value(Object{})));
  }
  all.push_back(Json::parse(to_json(given)));
  if (name == "replace" && is_key) all.back()["op"] = "add";
  return all;
}

// The size and depth are checked after each operation, or repeated copies could exhaust memory.
Value after_operation(const Value& document, const Value& given) {
  try {
    const std::string text =
        Json::parse(to_json(document)).patch(with_preparations(document, given)).dump();
    if (text.size() > kLargestDocument) throw Error("the harness would be larger than 4MiB");
    return parse_json(text, "the result");
  } catch (const Json::exception& error) {
    const std::string_view cause = error.what();
    throw Error(std::string(cause.substr(cause.find("] ") + 2)));
  }
}

}  // namespace

Steps steps_of(const std::string& path) {
  Steps steps;
  std::string text = path;
  const bool is_pointer = path.starts_with('/');
  if (!is_pointer) RE2::GlobalReplace(&text, R"(\[(\d+)\])", R"(.\1)");
  for (const auto& piece :
       std::views::split(std::string_view(text).substr(is_pointer), is_pointer ? '/' : '.')) {
    std::string& step = steps.emplace_back(piece.begin(), piece.end());
    if (is_pointer) RE2::GlobalReplace(&step, "~1", "/");
    if (is_pointer) RE2::GlobalReplace(&step, "~0", "~");
  }
  if (steps.empty() || steps.size() > kMaxDocumentDepth)
    throw Error("the path is empty, or too long", "write it as agent.max_turns");
  return steps;
}

std::string pointer_to(const Steps& steps) {
  Json::json_pointer pointer;
  for (const std::string& step : steps) pointer.push_back(step);
  return pointer.to_string();
}

const Value* value_at(const Value& document, const Steps& steps) {
  const Value* value = &document;
  for (const std::string& step : steps) {
    const size_t index = parse_number<size_t>(step).value_or(SIZE_MAX);
    const bool is_item = value->is<Value::Array>() && index < value->items().size();
    value = is_item ? &value->items()[index] : value->is<Object>() ? value->find(step) : nullptr;
    if (!value) break;
  }
  return value;
}

Value patched(Value document, const Value& patch) {
  const char* const cure =
      R"(write a list such as [{"op": "replace", "path": "/agent/instructions", "value": "..."}])";
  if (!patch.is<Value::Array>() || patch.items().size() > kMostOperations)
    throw Error(format("a JSON Patch is a list of up to {} operations", kMostOperations), cure);
  for (size_t index = 0; const Value& given : patch.items()) {
    ++index;
    if (!given.is<Object>() || !given["op"].is<std::string>() || !given["path"].is<std::string>())
      throw Error(format("operation {} needs an op and a path", index), cure);
    try {
      document = after_operation(document, given);
    } catch (const Error& error) {
      throw(error.cure().empty() ? error.with_cure("see what is there: stockade validate --json")
                                 : error)
          .at(format("operation {}, {} {}", index, given["op"].text(), given["path"].text()));
    }
  }
  return document;
}

Value read_patch(const std::string& path, const Caller& caller) {
  const AsCaller as_caller(caller);
  const std::string text = path == "-" ? read_all(STDIN_FILENO, policies::kMaxDefinitionSize)
                                       : read_file(AT_FDCWD, path, policies::kMaxDefinitionSize);
  return parse_json(policies::plain_text(text, path), path);
}

}  // namespace stockade::lab
