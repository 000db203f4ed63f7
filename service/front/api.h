#pragma once

#include "policies/harness/schema.h"
#include "service/front/connection.h"

namespace stockade::service {

// The operations of api.toml: which one a request is for, and whether it has their form.
class Api {
 public:
  struct Route {
    std::string operation;
    std::string method;
    std::string path;
    Value::Array parameters;
    std::string body;  // Its schema's name, if it has one.
    bool takes_bytes;
  };

  Api();

  const std::string& document() const { return document_; }  // OpenAPI.
  // Those of any method.
  std::vector<const Route*> routes_for(const std::string& path) const;
  // Each throws a Rejection for what does not fit.
  Value parameters_of(const Route& route, const Connection::Head& head) const;
  Value body_of(const Route& route, const std::string& text) const;

 private:
  Value describe(const Route& route, const Value& operation) const;

  std::vector<Route> routes_;
  std::map<std::string, policies::Schema>
      schemas_;  // Of bodies by name, and of parameters by their text.
  std::string document_;
};

std::string path_of(const Connection::Head& head);

}  // namespace stockade::service
