#include "service/front/api.h"

#include <algorithm>
#include "base/json.h"
#include "base/text.h"
#include "base/url.h"
#include "policies/syntax.h"
#include "service/front/assets.h"

namespace stockade::service {
namespace {

const std::map<int, const char*>& failures() {
  static const std::map<int, const char*> meanings = {
      {400, "The request is malformed."},
      {401, "The caller is not known."},
      {403, "The caller may not do that."},
      {404, "There is no such thing, for this caller."},
      {408, "The request came too slowly."},
      {409, "It does not fit how things stand."},
      {413, "The body is too long."},
      {422, "It is well formed, but cannot be done."},
      {429, "The queue is full, or the caller has too many calls."},
      {431, "The headers are too long."},
      {503, "The service cannot do it now."}};
  return meanings;
}

Value as_json_content(const Value& schema) {
  Value described = schema;
  if (schema.is<std::string>())
    described = Object{{"$ref", "#/components/schemas/" + schema.text()}};
  return Object{{"application/json", Object{{"schema", described}}}};
}

std::map<std::string, std::string> given_in(const Api::Route& route, const Connection::Head& head) {
  std::map<std::string, std::string> given;
  const std::string path = path_of(head);
  const std::vector<std::string_view> steps = split(path, '/');
  size_t index = 0;
  for (const std::string_view step : split(route.path, '/'))
    given[format("path {}", step.substr(1, step.size() - 2))] = percent_decoded(steps.at(index++));
  std::string query = head.target.substr(std::min(head.target.size(), path.size() + 1));
  std::ranges::replace(query, '+', ' ');
  for (const std::string_view pair : split(query, '&')) {
    const std::string name = percent_decoded(pair.substr(0, pair.find('=')));
    const bool is_known = std::ranges::any_of(route.parameters, [&](const Value& one) {
      return one["in"].text() == "query" && one["name"].text() == name;
    });
    if (!is_known ||
        !given
             .emplace("query " + name,
                      percent_decoded(pair.substr(std::min(pair.size() - 1, pair.find('=')) + 1)))
             .second)
      throw protocol::Rejection(400, format("the parameter {} is unknown, or repeated", name),
                                "see /v1/openapi.json");
  }
  for (const auto& [name, value] : head.headers) given["header " + name] = value;
  return given;
}

Value typed(const std::string& text, const std::string& type) {
  if (const auto number = type == "integer" ? parse_number<int64_t>(text) : std::nullopt)
    return *number;
  return type == "boolean" && is_among(text, "true false") ? Value(text == "true")
                                                           : Value(as_utf8(text));
}

}  // namespace

std::string path_of(const Connection::Head& head) {
  return head.target.substr(0, head.target.find('?'));
}

Api::Api() {
  const Value api = policies::parse_definition(kApiText, "api.toml");
  std::map<std::string, Object> by_path;
  for (const auto& [name, operation] : api["operations"].members()) {
    const std::vector<std::string_view> words = split(operation["route"].text(), ' ');
    Route& route =
        routes_.emplace_back(Route{name,
                                   std::string(words.at(0)),
                                   std::string(words.at(1)),
                                   {},
                                   operation["body"].is_null() ? "" : operation["body"].text(),
                                   !operation["takes_bytes"].is_null()});
    for (auto [key, parameter] : api["parameters"].members()) {
      const bool is_in_path = route.path.find(format("{{{}}}", key)) != std::string::npos;
      if (!is_in_path && (operation["parameters"].is_null() ||
                          std::ranges::count(operation["parameters"].texts(), key) == 0))
        continue;
      if (parameter["name"].is_null()) parameter.add("name", key);
      if (is_in_path) parameter.add("required", true);
      schemas_.try_emplace(to_json(parameter["schema"]), parameter["schema"]);
      route.parameters.push_back(parameter);
    }
    if (!route.body.empty()) schemas_.try_emplace(route.body, api["schemas"][route.body]);
    by_path[route.path].push_back({lower_case(route.method), describe(route, operation)});
  }
  Value paths = Object{};
  for (const auto& [path, methods] : by_path) paths.add(path, methods);
  const Value bearer =
      Object{{"type", "http"},
             {"scheme", "bearer"},
             {"description", "From stockade token. A peer on the Unix socket needs none."}};
  document_ = to_indented_json(Object{
      {"openapi", "3.1.0"},
      {"info", Object{{"title", "Stockade"}, {"version", STOCKADE_VERSION}}},
      {"security", Value::Array{Object{{"token", Value::Array{}}}}},
      {"paths", paths},
      {"components",
       Object{{"schemas", api["schemas"]}, {"securitySchemes", Object{{"token", bearer}}}}}});
}

Value Api::describe(const Route& route, const Value& operation) const {
  std::map<std::string, Value> contents;
  for (const auto& [status, schema] :
       operation["answers"].is_null() ? Object() : operation["answers"].members())
    contents[status] = as_json_content(schema);
  for (const std::string& media :
       operation["media"].is_null() ? std::vector<std::string>() : operation["media"].texts())
    contents.try_emplace("200", Object{}).first->second.add(media, Object{});
  Value responses = Object{};
  for (const auto& [status, content] : contents)
    responses.add(status, Object{{"description", "Done."}, {"content", content}});
  for (const auto& [status, meaning] : failures())
    responses.add(std::to_string(status),
                  Object{{"description", meaning}, {"content", as_json_content("Error")}});

  Value described = Object{{"operationId", route.operation},
                           {"summary", operation["summary"]},
                           {"parameters", route.parameters},
                           {"responses", responses}};
  if (route.operation == "health") described.add("security", Value::Array{});
  if (route.takes_bytes)
    described.add(
        "requestBody",
        Object{{"content",
                Object{{"application/octet-stream",
                        Object{{"schema", Object{{"type", "string"}, {"format", "binary"}}}}}}}});
  if (!route.body.empty())
    described.add("requestBody",
                  Object{{"required", !schemas_.at(route.body).objection_to(Object{}).empty()},
                         {"content", as_json_content(route.body)}});
  return described;
}

std::vector<const Api::Route*> Api::routes_for(const std::string& path) const {
  const std::vector<std::string_view> steps = split(path, '/');
  std::vector<const Route*> found;
  for (const Route& route : routes_) {
    const auto fits = [](std::string_view pattern, std::string_view step) {
      return pattern == step || pattern.starts_with('{');
    };
    if (std::ranges::equal(split(route.path, '/'), steps, fits) && "/" + join(steps, "/") == path)
      found.push_back(&route);
  }
  return found;
}

Value Api::parameters_of(const Route& route, const Connection::Head& head) const {
  const std::map<std::string, std::string> given = given_in(route, head);
  Value parameters = Object{};
  for (const Value& parameter : route.parameters) {
    const std::string& name = parameter["name"].text();
    const auto text = given.find(format("{} {}", parameter["in"].text(), lower_case(name)));
    if (text == given.end() && !parameter["required"].is_null())
      throw protocol::Rejection(400, format("the parameter {} is missing", name), "add it");
    if (text == given.end()) continue;
    parameters.add(name, typed(text->second, parameter["schema"]["type"].text()));
    if (const std::string objection =
            schemas_.at(to_json(parameter["schema"])).objection_to(parameters[name]);
        !objection.empty())
      throw protocol::Rejection(parameter["in"].text() == "path" ? 404 : 400,
                                format("the parameter {}: {}", name, objection),
                                "see /v1/openapi.json");
  }
  return parameters;
}

Value Api::body_of(const Route& route, const std::string& text) const {
  if (route.body.empty()) return {};
  try {
    Value body =
        parse_json(text.empty() ? "{}" : policies::plain_text(text, "the body"), "the body");
    if (const std::string objection = schemas_.at(route.body).objection_to(body);
        !objection.empty())
      throw Error("the body: " + objection);
    return body;
  } catch (const Error& error) {
    throw protocol::Rejection(400, error.what(),
                              format("send JSON that fits {} of /v1/openapi.json", route.body));
  }
}

}  // namespace stockade::service
