#include "policies/harness/schema.h"

#define VALIJSON_USE_EXCEPTIONS 1  // Or it aborts on a bad schema.

#include <re2/re2.h>

#include <valijson/adapters/rapidjson_adapter.hpp>
#include <valijson/schema.hpp>
#include <valijson/schema_parser.hpp>
#include <valijson/validator.hpp>

#include <span>
#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "policies/harness/form.h"

namespace stockade::policies {
namespace {

using valijson::adapters::Adapter;
using valijson::adapters::RapidJsonAdapter;
using valijson::constraints::Constraint;

constexpr const char* kOwnPattern = "re2";
constexpr std::string_view kUnsupported =
    "patternProperties prefixItems dependentRequired dependentSchemas unevaluatedItems "
    "unevaluatedProperties minContains maxContains $dynamicRef $recursiveRef";

// Replaces the library's pattern constraint, whose std::regex overflows the stack on a long text.
class Pattern : public valijson::constraints::PolyConstraint {
 public:
  explicit Pattern(const std::string& pattern)
      : pattern_(std::make_shared<RE2>(pattern, RE2::Quiet)) {}

  bool validate(const Adapter& target, const std::vector<std::string>& context,
                valijson::ValidationResults* results) const override {
    if (!target.isString() || RE2::PartialMatch(target.asString(), *pattern_)) return true;
    if (results) results->pushError(context, "It does not match " + pattern_->pattern());
    return false;
  }

 private:
  Constraint* cloneInto(void* place) const override { return new (place) Pattern(*this); }
  size_t sizeOf() const override { return sizeof(Pattern); }

  std::shared_ptr<RE2> pattern_;
};

struct PatternBuilder : valijson::ConstraintBuilder {
  Constraint* make(const Adapter& text) const override { return new Pattern(text.asString()); }
};

// Rewrites a schema for the library. `is_for_parts` says that this subschema applies to a part of
// the value. Where that is false, a $ref to the root would recurse for ever.
Value prepared(const Value& schema, bool is_for_parts) {
  if (schema.is<Value::Array>()) {
    Value items = Value::Array{};
    for (const Value& item : schema.items()) items.push(prepared(item, is_for_parts));
    return items;
  }
  if (!schema.is<Object>()) return schema;
  Value made = Object{};
  for (const auto& [key, value] : schema.members()) {
    if (is_among(key, kUnsupported))
      throw Error(format("the keyword {} is not supported", key),
                  "keep to draft 7, less patternProperties");
    if (key == "$ref" && (!value.text().starts_with('#') || (value.text() == "#" && !is_for_parts)))
      throw Error(format("$ref cannot be {}", value.text()),
                  "refer to a definition within the schema");
    if (key == "pattern") {
      check_pattern(value.text());
      made.add(kOwnPattern, value);
    } else if (is_among(key, "properties definitions $defs dependencies")) {
      Value named = Object{};
      for (const auto& [name, inner] : value.members())
        named.add(name, prepared(inner, key == "properties"));
      made.add(key, std::move(named));
    } else if (is_among(key, "enum const required")) {
      made.add(key, value);
    } else if (!is_among(key, "format default examples $id $schema")) {
      made.add(key,
               prepared(value,
                        is_for_parts ||
                            is_among(key, "items additionalProperties additionalItems contains")));
    }
  }
  return made;
}

rapidjson::Document as_document(const Value& value) {
  rapidjson::Document document;
  document.Parse(to_json(value).c_str());
  return document;
}

}  // namespace

struct Schema::State {
  valijson::Schema schema;
};

Schema::Schema(const Value& document) : state_(std::make_unique<State>()) {
  try {
    if (!document.is<Object>())
      throw Error("a schema is a table", "write one, or name a JSON file");
    const rapidjson::Document parsed = as_document(prepared(document, false));
    valijson::SchemaParser parser;
    parser.addConstraintBuilder(kOwnPattern, new PatternBuilder);
    parser.populateSchema(RapidJsonAdapter(parsed), state_->schema);
  } catch (const std::runtime_error& error) {
    throw Error(format("not a JSON Schema: {}", error.what()), "keep to draft 7");
  }
}

Schema::Schema(Schema&&) noexcept = default;
Schema::~Schema() = default;

std::string Schema::first_violation(const Value& value) const {
  constexpr size_t kMostSaid = 6;
  const rapidjson::Document document = as_document(value);
  valijson::ValidationResults results;
  if (valijson::Validator().validate(state_->schema, RapidJsonAdapter(document), &results))
    return {};
  std::vector<std::string> lines;
  for (valijson::ValidationResults::Error error;
       results.popError(error) && lines.size() < kMostSaid;) {
    if (!lines.empty() && error.description.starts_with("Failed to validate"))
      continue;  // This error only repeats the one before it.
    lines.push_back(
        format("at ${}: {}", join(std::span(error.context).subspan(1), ""), error.description));
  }
  return lines.empty() ? "it does not fit" : join(lines, " ");
}

std::string Schema::first_violation_text(const std::string& json) const {
  try {
    return first_violation(parse_json(json, "line"));
  } catch (const Error& error) {
    return error.what();
  }
}

}  // namespace stockade::policies
