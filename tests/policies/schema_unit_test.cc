// JSON Schemas. `./dev schemas` runs the specification's own suite.

#include "base/json.h"
#include "policies/harness/schema.h"
#include "tests/support/fixture.h"

namespace stockade::test {
namespace {

constexpr const char* kDraft2020 = R"("$schema": "https://json-schema.org/draft/2020-12/schema", )";

std::string violation_of(const std::string& keywords, const std::string& value) {
  return policies::Schema(parse_json(format("{{{}}}", keywords), "a schema"))
      .first_violation_text(value);
}

TEST(Schemas, AValueIsJudgedByTheDraftThatTheSchemaNames) {
  const std::string newest = kDraft2020;
  const std::string beside_ref =
      R"("$ref": "#/$defs/a", "$defs": {"a": {"minimum": 0}}, "maximum": 5)";
  const std::vector<std::array<std::string, 3>> valid_and_invalid = {
      {R"("type": "integer")", "1.0", "1.5"},
      {R"("$schema": "http://json-schema.org/draft-04/schema#", "type": "integer")", "1", "1.0"},
      {R"("multipleOf": 0.1)", "0.3", "0.35"},
      {R"("multipleOf": 3)", "9007199254740993", "9007199254740992"},
      {R"("type": "number")", "1", R"("1")"},
      {R"("maxLength": 2)", R"("éé")", R"("abc")"},
      {R"("uniqueItems": true)", "[0, false]", R"([{"a": 1, "b": 2}, {"b": 2, "a": 1.0}])"},
      {R"("patternProperties": {"^x": true}, "additionalProperties": false)", R"({"x1": 1})",
       R"({"y": 1})"},
      {R"("items": {"$ref": "#"}, "type": "array")", "[[[]]]", "[[1]]"},
      {beside_ref, "9", "-1"},
      {newest + beside_ref, "5", "9"},
      {newest + R"("prefixItems": [{"type": "string"}], "items": false)", R"(["a"])",
       R"(["a", 1])"},
      {newest + R"("anyOf": [{"properties": {"a": true}}], "unevaluatedProperties": false)",
       R"({"a": 1})", R"({"b": 1})"}};
  for (const auto& [keywords, valid, invalid] : valid_and_invalid) {
    EXPECT_EQ(violation_of(keywords, valid), "") << keywords;
    EXPECT_NE(violation_of(keywords, invalid), "") << keywords;
  }
  EXPECT_EQ(
      violation_of(R"("properties": {"a": {"items": {"required": ["n"]}}})", R"({"a": [{}]})"),
      R"(at $["a"][0]: it lacks "n")");
}

TEST(Schemas, WhatWouldNotBeEnforcedIsRefused) {
  for (const std::string& keywords :
       Words{R"("prefixItems": [])", R"("unevaluatedProperties": false)",
             format(R"({}"$dynamicRef": "#a")", kDraft2020),
             R"("$schema": "https://example.org/own")", R"("$ref": "https://example.org/other")",
             R"("$ref": "#/nothing")", R"("$ref": "#")",
             R"("$defs": {"a": {"not": {"$ref": "#/$defs/a"}}})", R"x("pattern": "(?=a)")x",
             R"("minimum": "1")", R"("multipleOf": 0)", R"("required": true)", R"("not": [])"})
    EXPECT_THROW(violation_of(keywords, "1"), Error) << keywords;
}

}  // namespace
}  // namespace stockade::test
