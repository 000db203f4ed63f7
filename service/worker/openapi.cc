#include "service/worker/openapi.h"

#include <array>
#include <map>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "policies/harness/schema.h"
#include "policies/syntax.h"
#include "store/status.h"

namespace stockade::service {
namespace {

using Members = std::map<std::string, Value>;

constexpr std::string_view kCommonInterface = R"toml(
parameters.id = { in = "path", schema = { type = "string", pattern = "^[0-9a-f]{12}$" } }
parameters.name = { in = "path", schema = { type = "string", pattern = "^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$" } }
parameters.digest = { in = "path", schema = { type = "string", pattern = "^[0-9a-f]{64}$" } }

[schemas.Error]
type = "object"
required = ["error"]
properties.error = { type = "object", required = ["kind", "reason", "cure"], properties = { kind.type = "string", reason.type = "string", cure.type = "string" } }
)toml";

// The front answers these by itself.
constexpr auto kFrontOperations = std::to_array<Operation>({
    {.name = "health",
     .route = "GET /healthz",
     .summary = "Whether the service answers. It needs no token.",
     .interface = R"(answers.200 = { type = "object" })"},
    {.name = "openapi",
     .route = "GET /v1/openapi.json",
     .summary = "This document.",
     .interface = R"(answers.200 = { type = "object" })"},
});

constexpr auto kFailures = std::to_array<std::pair<const char*, const char*>>({
    {"400", "The request is malformed."},
    {"401", "The caller is not known."},
    {"403", "The caller may not do that."},
    {"404", "There is no such thing, for this caller."},
    {"408", "The request came too slowly."},
    {"409", "It does not fit how things stand."},
    {"413", "The body is too long."},
    {"422", "It is well formed, but cannot be done."},
    {"429", "The queue is full, or the caller has too many calls."},
    {"431", "The headers are too long."},
    {"503", "The service cannot do it now."},
});

Object members_or_none(const Value& table) {
  return table.is_null() ? Object() : table.members();
}

Value parse_interface(const Operation& operation) {
  constexpr std::string_view kEveryStatus = "EVERY_STATUS";
  std::string statuses;
  for (int status = 0; status <= static_cast<int>(store::Status::kCheckpoint); ++status)
    statuses += format("\"{}\",", store::status_name(static_cast<store::Status>(status)));
  std::string text(operation.interface);
  for (size_t at = 0; (at = text.find(kEveryStatus)) != std::string::npos;)
    text.replace(at, kEveryStatus.size(), statuses);
  return policies::parse_definition(text, format("{}.toml", operation.name));
}

Value json_content(Value schema, const Members& schemas) {
  if (schema.is<std::string>()) {
    if (!schemas.contains(schema.text())) throw Error("there is no schema " + schema.text());
    schema = Object{{"$ref", "#/components/schemas/" + schema.text()}};
  }
  return Object{{"application/json", Object{{"schema", schema}}}};
}

Value::Array describe_parameters(std::string_view route, const Value& own, const Value& common) {
  Members parameters;
  for (const auto& [key, parameter] : common.members()) {
    if (route.find(format("{{{}}}", key)) != std::string::npos) parameters[key] = parameter;
  }
  for (const auto& [key, parameter] : members_or_none(own)) parameters[key] = parameter;
  Value::Array described;
  for (auto& [key, parameter] : parameters) {
    if (parameter["name"].is_null()) parameter.add("name", key);
    if (parameter["in"].text() == "path") parameter.add("required", true);
    described.push_back(parameter);
  }
  return described;
}

Value describe_responses(const Value& interface, const Members& schemas) {
  Members contents;
  for (const auto& [status, schema] : members_or_none(interface["answers"]))
    contents[status] = json_content(schema, schemas);
  if (const Value* media = interface.find("media")) {
    for (const std::string& type : media->texts())
      contents.try_emplace("200", Object{}).first->second.add(type, Object{});
  }
  Value responses = Object{};
  for (const auto& [status, content] : contents)
    responses.add(status, Object{{"description", "Done."}, {"content", content}});
  for (const auto& [status, meaning] : kFailures)
    responses.add(status,
                  Object{{"description", meaning}, {"content", json_content("Error", schemas)}});
  return responses;
}

Value describe_operation(const Operation& operation, const Value& common, const Members& schemas) {
  const Value interface = parse_interface(operation);
  Value described =
      Object{{"operationId", operation.name},
             {"summary", operation.summary},
             {"parameters",
              describe_parameters(operation.route, interface["parameters"], common["parameters"])},
             {"responses", describe_responses(interface, schemas)}};
  if (operation.name == "health") described.add("security", Value::Array{});
  if (interface.find("takes_bytes")) {
    const Value bytes = Object{{"schema", Object{{"type", "string"}, {"format", "binary"}}}};
    described.add("requestBody", Object{{"content", Object{{"application/octet-stream", bytes}}}});
  }
  if (const Value* body = interface.find("body")) {
    const Value content = json_content(*body, schemas);
    const bool is_required =
        !policies::Schema(schemas.at(body->text())).first_violation(Object{}).empty();
    described.add("requestBody", Object{{"required", is_required}, {"content", content}});
  }
  return described;
}

template <typename Map>
Object to_object(const Map& map) {
  Object object;
  for (const auto& [key, value] : map) object.push_back({key, value});
  return object;
}

}  // namespace

std::string openapi_document(std::span<const Operation> operations) {
  std::vector<Operation> all(kFrontOperations.begin(), kFrontOperations.end());
  all.insert(all.end(), operations.begin(), operations.end());
  const Value common = policies::parse_definition(kCommonInterface, "common.toml");
  Members schemas = {{"Error", common["schemas"]["Error"]}};
  for (const Operation& operation : all) {
    for (const auto& [name, schema] : members_or_none(parse_interface(operation)["schemas"])) {
      if (!schemas.emplace(name, schema).second) throw Error("there are two schemas " + name);
    }
  }
  std::map<std::string, Object> paths;
  for (const Operation& operation : all) {
    const std::vector<std::string_view> route = split(operation.route, ' ');
    paths[std::string(route.at(1))].push_back(
        {lower_case(route[0]), describe_operation(operation, common, schemas)});
  }
  const Value bearer =
      Object{{"type", "http"},
             {"scheme", "bearer"},
             {"description", "From stockade token. A peer on the Unix socket needs none."}};
  return to_indented_json(Object{
      {"openapi", "3.1.0"},
      {"info", Object{{"title", "Stockade"}, {"version", STOCKADE_VERSION}}},
      {"security", Value::Array{Object{{"token", Value::Array{}}}}},
      {"paths", to_object(paths)},
      {"components",
       Object{{"schemas", to_object(schemas)}, {"securitySchemes", Object{{"token", bearer}}}}}});
}

}  // namespace stockade::service
