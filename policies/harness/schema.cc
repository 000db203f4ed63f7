#include "policies/harness/schema.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <utility>

#include "base/error.h"
#include "base/json.h"
#include "base/json_fields.h"
#include "base/text.h"
#include "policies/harness/json_values.h"
#include "policies/harness/schema_graph.h"

namespace stockade::policies {
namespace {

constexpr uint64_t kMostSteps = 20'000'000;
constexpr int kDeepest = 500;
constexpr size_t kLongestQuoted = 200;

struct Violation {
  std::string path;
  std::string reason;
};
using Verdict = std::optional<Violation>;  // Nothing for a valid value.

Verdict violation(std::string reason) {
  return Violation{{}, std::move(reason)};
}

std::string excerpt_of(const Value& value) {
  const std::string text = to_json(value);
  return text.size() > kLongestQuoted ? as_utf8(text.substr(0, kLongestQuoted)) + "..." : text;
}

Verdict check_count(const Value& schema, const char* ending, size_t count, const char* noun) {
  const Value& least = schema[format("min{}", ending)];
  const Value& most = schema[format("max{}", ending)];
  if (!least.is_null() && static_cast<double>(count) < least.number())
    return violation(format("it has {} {}, and needs at least {}", count, noun, to_json(least)));
  if (!most.is_null() && static_cast<double>(count) > most.number())
    return violation(format("it has {} {}, and may have at most {}", count, noun, to_json(most)));
  return {};
}

// In draft 4, exclusiveMinimum is a flag beside minimum. In the others it is a bound of its own.
Verdict check_number(const Value& schema, const Value& value) {
  for (const int sign : {1, -1}) {
    const Value& bound = schema[sign > 0 ? "minimum" : "maximum"];
    const Value& exclusive = schema[sign > 0 ? "exclusiveMinimum" : "exclusiveMaximum"];
    const Value& strict = exclusive.is<bool>() && exclusive.flag() ? bound : exclusive;
    if (is_number(strict) && sign * exact_number(value) <= sign * exact_number(strict))
      return violation(
          format("it must be {} than {}", sign > 0 ? "more" : "less", to_json(strict)));
    if (is_number(bound) && sign * exact_number(value) < sign * exact_number(bound))
      return violation(format("it must be at {} {}", sign > 0 ? "least" : "most", to_json(bound)));
  }
  if (const Value* divisor = schema.find("multipleOf"); divisor && !is_multiple(value, *divisor))
    return violation("it must be a multiple of " + to_json(*divisor));
  return {};
}

Verdict check_required(const Value& names, const Value& value) {
  for (const Value& name : names.items()) {
    if (!value.find(name.text())) return violation(format("it lacks {}", excerpt_of(name)));
  }
  return {};
}

// One check of one value against a schema.
class Validation {
 public:
  // The indexes of the items or members that the schemas so far have looked at.
  using Evaluated = std::vector<bool>;

  explicit Validation(const SchemaGraph& graph) : graph_(graph) {}

  Verdict check(const Value& schema, const Value& value, Evaluated* evaluated = nullptr) {
    if (schema.is<bool>()) return schema.flag() ? Verdict() : violation("it is not allowed");
    if (++steps_ > kMostSteps || ++depth_ > kDeepest)
      throw Error("it is too large or too deep to check against this schema");
    Evaluated own(value.is<Object>()         ? value.members().size()
                  : value.is<Value::Array>() ? value.items().size()
                                             : 0);
    Verdict verdict = check_keywords(schema, value, own);
    --depth_;
    for (size_t index = 0; evaluated && !verdict && index < own.size(); ++index) {
      if (own[index]) (*evaluated)[index] = true;
    }
    return verdict;
  }

 private:
  Verdict check_keywords(const Value& schema, const Value& value, Evaluated& evaluated) {
    if (schema.find("$ref")) {
      Verdict verdict = check(graph_.target_of(schema), value, &evaluated);
      if (verdict || graph_.is_only_reference(schema)) return verdict;
    }
    if (Verdict verdict = check_kind(schema, value)) return verdict;
    if (Verdict verdict = check_combinations(schema, value, evaluated)) return verdict;
    if (is_number(value)) return check_number(schema, value);
    if (value.is<std::string>()) return check_text(schema, value.text());
    if (value.is<Value::Array>()) return check_items(schema, value.items(), evaluated);
    if (!value.is<Object>()) return {};
    if (Verdict verdict = check_names(schema, value, evaluated)) return verdict;
    return check_members(schema, value.members(), evaluated);
  }

  bool has_type(const Value& value, const std::string& type) const {
    if (type == "integer" && value.is<double>())
      return graph_.draft() > Draft::k4 && value.number() == std::floor(value.number());
    constexpr std::array kTypes = {"null",   "boolean", "integer number", "number",
                                   "string", "array",   "object"};
    return is_among(type, kTypes.at(value.data().index()));
  }

  Verdict check_kind(const Value& schema, const Value& value) const {
    if (const Value* type = schema.find("type")) {
      const std::vector<std::string> types =
          type->is<Value::Array>() ? type->texts() : std::vector{type->text()};
      if (std::ranges::none_of(types, [&](const auto& one) { return has_type(value, one); }))
        return violation("its type must be " + join(types, " or "));
    }
    if (const Value* only = schema.find("const");
        only && comparable_text(*only) != comparable_text(value))
      return violation("it must be " + excerpt_of(*only));
    if (const Value* choices = schema.find("enum");
        choices &&
        std::ranges::count(choices->items(), comparable_text(value), comparable_text) == 0)
      return violation("it must be one of " + excerpt_of(*choices));
    return {};
  }

  Verdict check_combinations(const Value& schema, const Value& value, Evaluated& evaluated) {
    for (const Value& inner : items_in(schema, "allOf")) {
      if (Verdict verdict = check(inner, value, &evaluated)) return verdict;
    }
    if (Verdict verdict = check_choices(schema, "anyOf", value, evaluated)) return verdict;
    if (Verdict verdict = check_choices(schema, "oneOf", value, evaluated)) return verdict;
    if (const Value* refused = schema.find("not"); refused && !check(*refused, value))
      return violation("it must not fit " + excerpt_of(*refused));
    const Value* condition = schema.find("if");
    const Value* branch =
        condition ? schema.find(check(*condition, value, &evaluated) ? "else" : "then") : nullptr;
    return branch ? check(*branch, value, &evaluated) : Verdict();
  }

  Verdict check_choices(const Value& schema, std::string_view key, const Value& value,
                        Evaluated& evaluated) {
    constexpr size_t kMostReasons = 4;
    if (!schema.find(key)) return {};
    size_t fitted = 0;
    std::vector<std::string> reasons;
    for (const Value& inner : schema[key].items()) {
      const Verdict verdict = check(inner, value, &evaluated);
      if (!verdict) ++fitted;
      if (verdict && reasons.size() < kMostReasons)
        reasons.push_back(as_utf8(
            format("{}{}{}", verdict->path, verdict->path.empty() ? "" : ": ", verdict->reason)
                .substr(0, kLongestQuoted)));
    }
    if (fitted == 0) return violation(format("it fits none of {} ({})", key, join(reasons, "; ")));
    if (fitted > 1 && key == "oneOf") return violation("it fits more than one of oneOf");
    return {};
  }

  Verdict check_text(const Value& schema, const std::string& text) const {
    const size_t characters =
        std::ranges::count_if(text, [](char c) { return (c & 0xc0) != 0x80; });
    if (Verdict verdict = check_count(schema, "Length", characters, "characters")) return verdict;
    const Value* pattern = schema.find("pattern");
    if (pattern && !RE2::PartialMatch(text, graph_.pattern(pattern->text())))
      return violation("it does not match " + pattern->text());
    return {};
  }

  template <typename Name>
  Verdict check_part(const Value& schema, const Value& part, const Name& name) {
    Verdict verdict = check(schema, part);
    if (verdict) verdict->path.insert(0, format("[{}]", to_json(name)));
    return verdict;
  }

  Verdict check_items(const Value& schema, const Value::Array& items, Evaluated& evaluated) {
    if (Verdict verdict = check_count(schema, "Items", items.size(), "items")) return verdict;
    if (Verdict verdict = check_contains(schema, items, evaluated)) return verdict;
    const bool is_list = schema["items"].is<Value::Array>();
    const Value::Array& first = items_in(schema, is_list ? "items" : "prefixItems");
    const Value* rest = schema.find(is_list ? "additionalItems" : "items");
    const bool is_unique = schema.find("uniqueItems") && schema["uniqueItems"].flag();
    std::set<std::string> seen;
    for (size_t index = 0; index < items.size(); ++index) {
      if (is_unique && !seen.insert(comparable_text(items[index])).second)
        return violation(format("it has {} twice", excerpt_of(items[index])));
      const Value* inner = index < first.size() ? &first[index] : rest;
      if (!inner && !evaluated[index]) inner = schema.find("unevaluatedItems");
      if (!inner) continue;
      if (Verdict verdict = check_part(*inner, items[index], index)) return verdict;
      evaluated[index] = true;
    }
    return {};
  }

  Verdict check_contains(const Value& schema, const Value::Array& items, Evaluated& evaluated) {
    const Value* wanted = schema.find("contains");
    if (!wanted) return {};
    size_t count = 0;
    for (size_t index = 0; index < items.size(); ++index) {
      if (check(*wanted, items[index])) continue;
      ++count;
      if (graph_.draft() >= Draft::k2020) evaluated[index] = true;
    }
    if (count == 0 && !schema.find("minContains"))
      return violation("it has no item that fits " + excerpt_of(*wanted));
    return check_count(schema, "Contains", count, "items that fit contains");
  }

  // The keywords that ask only which members there are.
  Verdict check_names(const Value& schema, const Value& value, Evaluated& evaluated) {
    if (Verdict verdict = check_count(schema, "Properties", value.members().size(), "members"))
      return verdict;
    if (const Value* names = schema.find("required")) {
      if (Verdict verdict = check_required(*names, value)) return verdict;
    }
    for (const char* key : {"dependencies", "dependentRequired", "dependentSchemas"}) {
      if (!schema.find(key)) continue;
      for (const auto& [name, needs] : schema[key].members()) {
        if (!value.find(name)) continue;
        if (Verdict verdict = needs.is<Value::Array>() ? check_required(needs, value)
                                                       : check(needs, value, &evaluated))
          return verdict;
      }
    }
    if (const Value* names = schema.find("propertyNames")) {
      for (const Value::Member& member : value.members()) {
        if (const Verdict verdict = check(*names, member.key))
          return violation(format("the key {}: {}", excerpt_of(member.key), verdict->reason));
      }
    }
    return {};
  }

  Verdict check_members(const Value& schema, const Object& members, Evaluated& evaluated) {
    const Value* properties = schema.find("properties");
    const Value* patterns = schema.find("patternProperties");
    for (size_t index = 0; index < members.size(); ++index) {
      const auto& [key, value] = members[index];
      std::vector<const Value*> schemas;
      if (properties && properties->find(key)) schemas.push_back(properties->find(key));
      for (size_t at = 0; patterns && at < patterns->members().size(); ++at) {
        const auto& [pattern, inner] = patterns->members()[at];
        if (RE2::PartialMatch(key, graph_.pattern(pattern))) schemas.push_back(&inner);
      }
      const Value* other = schema.find("additionalProperties");
      if (!other && !evaluated[index]) other = schema.find("unevaluatedProperties");
      if (schemas.empty() && other) schemas.push_back(other);
      for (const Value* inner : schemas) {
        if (Verdict verdict = check_part(*inner, value, key)) return verdict;
        evaluated[index] = true;
      }
    }
    return {};
  }

  const SchemaGraph& graph_;
  uint64_t steps_ = 0;
  int depth_ = 0;
};

}  // namespace

Schema::Schema(const Value& document) {
  try {
    graph_ = std::make_shared<SchemaGraph>(document);
  } catch (const Error& error) {
    throw error.at("not a JSON Schema that can be enforced");
  }
}

std::string Schema::first_violation(const Value& value) const {
  try {
    const Verdict verdict = Validation(*graph_).check(graph_->root(), value);
    return verdict ? format("at ${}: {}", verdict->path, verdict->reason) : "";
  } catch (const Error& error) {
    return error.what();
  }
}

std::string Schema::first_violation_text(const std::string& json) const {
  try {
    return first_violation(parse_json(json, "line"));
  } catch (const Error& error) {
    return error.what();
  }
}

}  // namespace stockade::policies
