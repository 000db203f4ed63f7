// From an operation's description, through the OpenAPI document, to the front's routing.

#include <gtest/gtest.h>

#include <array>
#include <functional>
#include <set>
#include <string>

#include "base/json.h"
#include "service/front/api.h"
#include "service/front/assets.h"
#include "service/front/rejection.h"
#include "service/worker/openapi.h"

namespace stockade::test {
namespace {

constexpr service::Operation kRenameOperation{
    .name = "rename", .route = "PUT /v1/tasks/{id}/name", .interface = R"toml(
parameters.force = { in = "query", schema.type = "boolean" }
parameters.Tries = { in = "header", schema = { type = "integer", maximum = 3 } }
body = "Name"
schemas.Name = { type = "object", required = ["name"] }
)toml"};

class ApiRouting : public testing::Test {
 protected:
  static unsigned rejected_with(const std::function<void()>& step) try {
    step();
    return 0;
  } catch (const service::Rejection& rejection) {
    return rejection.status;
  }

  const std::string path_ = "/v1/tasks/0123456789ab/name";
  const service::Api api_{service::openapi_document(std::array{kRenameOperation})};
  const service::Api::Route& route_ = *api_.routes_for(path_).at(0);
};

TEST_F(ApiRouting, ADescriptionIsEnoughToRouteAnOperation) {
  EXPECT_EQ(route_.operation, "rename");
  EXPECT_EQ(route_.method, "PUT");
  EXPECT_EQ(to_json(api_.parameters_of(
                route_, {.target = path_ + "?force=true", .headers = {{"tries", "2"}}})),
            to_json(Object{{"Tries", 2}, {"force", true}, {"id", "0123456789ab"}}));
  EXPECT_EQ(api_.body_of(route_, R"({"name": "a"})")["name"].text(), "a");
  for (const std::string& path : {path_ + "/", "/" + path_, path_ + "/more"})
    EXPECT_TRUE(api_.routes_for(path).empty()) << path;
}

TEST_F(ApiRouting, WhatDoesNotFitTheDescriptionIsRejected) {
  const auto status_for = [&](const std::string& target, const http::Headers& headers = {}) {
    return rejected_with(
        [&] { api_.parameters_of(route_, {.target = target, .headers = headers}); });
  };
  EXPECT_EQ(status_for("/v1/tasks/last/name"), 404U);
  for (const char* query : {"?force=maybe", "?other=1", "?force=true&force=true", "?Tries=1"})
    EXPECT_EQ(status_for(path_ + query), 400U) << query;
  EXPECT_EQ(status_for(path_, {{"Tries", "4"}}), 400U);
  for (const char* body : {"", "{", "[]"})
    EXPECT_EQ(rejected_with([&] { api_.body_of(route_, body); }), 400U) << body;
}

TEST(ApiDocument, ASchemaMustBeDefinedExactlyOnce) {
  service::Operation dangling = kRenameOperation;
  dangling.interface = R"(answers.200 = "Name")";
  EXPECT_THROW(service::openapi_document(std::array{dangling}), Error);
  EXPECT_NO_THROW(service::openapi_document(std::array{dangling, kRenameOperation}));
  EXPECT_THROW(service::openapi_document(std::array{kRenameOperation, kRenameOperation}), Error);
}

TEST(ApiDocument, TheFrontRoutesEachOfTheWorkersOperations) {
  const service::Api api(service::kOpenApiDocument);
  std::set<std::string_view> names;
  for (const service::Operation& operation : service::all_operations()) {
    EXPECT_TRUE(names.insert(operation.name).second) << operation.name;
    EXPECT_FALSE(operation.scopes.empty()) << operation.name;
    std::string routed_to;
    const std::string path(operation.route.substr(operation.route.find('/')));
    for (const service::Api::Route* route : api.routes_for(path)) {
      if (operation.route.starts_with(route->method)) routed_to += route->operation;
    }
    EXPECT_EQ(routed_to, operation.name);
  }
}

TEST(ApiErrors, TheKindGivesTheStatusAndIsInTheBody) {
  const service::Rejection rejection(ErrorKind::kNotFound, "gone", "look elsewhere");
  EXPECT_EQ(rejection.status, 404U);
  EXPECT_EQ(service::Rejection(Error("odd")).status, 422U);
  EXPECT_EQ(to_json(service::error_body(rejection)["error"]),
            to_json(Object{{"kind", "not_found"}, {"reason", "gone"}, {"cure", "look elsewhere"}}));
}

}  // namespace
}  // namespace stockade::test
