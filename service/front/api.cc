#include "service/front/api.h"

#include <algorithm>
#include <cctype>

#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "base/url.h"
#include "policies/syntax.h"
#include "service/front/rejection.h"

namespace stockade::service {
namespace {

// Returns every value that could be a parameter, under "path NAME", "query NAME" or "header NAME".
std::map<std::string, std::string> given_in(const Api::Route& route, const http::Head& head) {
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
      throw Rejection(400, format("the parameter {} is unknown, or repeated", name),
                      "see /v1/openapi.json");
  }
  for (const Value& parameter : route.parameters) {
    if (const std::string& name = parameter["name"].text(); head.has(name))
      given["header " + lower_case(name)] = head[name];
  }
  return given;
}

// Text that is not of the type stays a string, for the schema to refuse.
Value typed(const std::string& text, const std::string& type) {
  if (const auto number = type == "integer" ? parse_number<int64_t>(text) : std::nullopt)
    return *number;
  return type == "boolean" && is_among(text, "true false") ? Value(text == "true")
                                                           : Value(as_utf8(text));
}

}  // namespace

std::string path_of(const http::Head& head) {
  return head.target.substr(0, head.target.find('?'));
}

Api::Api(std::string_view openapi_document) {
  const Value document = parse_json(openapi_document, "openapi.json");
  for (const auto& [path, methods] : document["paths"].members()) {
    for (const auto& [method, operation] : methods.members()) {
      Route route{operation["operationId"].text(), method, path, operation["parameters"].items()};
      for (char& letter : route.method) letter = static_cast<char>(std::toupper(letter));
      for (const Value& parameter : route.parameters)
        schemas_.try_emplace(to_json(parameter["schema"]), parameter["schema"]);
      if (const Value* body = operation.find("requestBody")) {
        const Value* json = (*body)["content"].find("application/json");
        route.takes_bytes = !json;
        if (json) {
          route.body = base_name((*json)["schema"]["$ref"].text());
          schemas_.try_emplace(route.body, document["components"]["schemas"][route.body]);
        }
      }
      routes_.push_back(std::move(route));
    }
  }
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

Value Api::parameters_of(const Route& route, const http::Head& head) const {
  const std::map<std::string, std::string> given = given_in(route, head);
  Value parameters = Object{};
  for (const Value& parameter : route.parameters) {
    const std::string& name = parameter["name"].text();
    const auto text = given.find(format("{} {}", parameter["in"].text(), lower_case(name)));
    if (text == given.end() && !parameter["required"].is_null())
      throw Rejection(400, format("the parameter {} is missing", name), "add it");
    if (text == given.end()) continue;
    parameters.add(name, typed(text->second, parameter["schema"]["type"].text()));
    const std::string objection =
        schemas_.at(to_json(parameter["schema"])).first_violation(parameters[name]);
    if (objection.empty()) continue;
    const std::string reason = format("the parameter {}: {}", name, objection);
    if (parameter["in"].text() == "path")
      throw Rejection(ErrorKind::kNotFound, reason, "see /v1/openapi.json");
    throw Rejection(400, reason, "see /v1/openapi.json");
  }
  return parameters;
}

Value Api::body_of(const Route& route, const std::string& text) const {
  if (route.body.empty()) return {};
  try {
    Value body =
        parse_json(text.empty() ? "{}" : policies::plain_text(text, "the body"), "the body");
    if (const std::string objection = schemas_.at(route.body).first_violation(body);
        !objection.empty())
      throw Error("the body: " + objection);
    return body;
  } catch (const Error& error) {
    throw Rejection(400, error.what(),
                    format("send JSON that fits {} of /v1/openapi.json", route.body));
  }
}

}  // namespace stockade::service
