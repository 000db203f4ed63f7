#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/http/message.h"
#include "base/value.h"
#include "policies/harness/schema.h"

namespace stockade::service {

// Routes and validates requests by an OpenAPI document. The front therefore knows nothing about an
// operation but what the worker's description of it says.
class Api {
 public:
  // One operation, as the OpenAPI document describes it.
  struct Route {
    std::string operation;
    std::string method;
    std::string path;          // With a {name} for each parameter in it.
    Value::Array parameters;   // OpenAPI parameter objects.
    std::string body;          // The name of the JSON body's schema. Empty if it takes no JSON.
    bool takes_bytes = false;  // The body is a file's content.
  };

  explicit Api(std::string_view openapi_document);

  // Returns the routes that match the path, whatever their method.
  std::vector<const Route*> routes_for(const std::string& path) const;
  // Returns the request's parameters by name, with their types. Throws a Rejection: 404 for a
  // malformed part of the path, and 400 for any other parameter that is wrong, missing or unknown.
  Value parameters_of(const Route& route, const http::Head& head) const;
  // Returns the parsed body, or null if the route takes no JSON. Throws a Rejection with 400.
  Value body_of(const Route& route, const std::string& text) const;

 private:
  std::vector<Route> routes_;
  // A body's schema is under its name, and a parameter's under its JSON text.
  std::map<std::string, policies::Schema> schemas_;
};

// Returns the request's target without its query.
std::string path_of(const http::Head& head);

}  // namespace stockade::service
