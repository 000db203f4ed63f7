#include "policies/harness/schema_graph.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include "base/error.h"
#include "base/json_fields.h"
#include "base/text.h"
#include "base/url.h"
#include "policies/harness/form.h"

namespace stockade::policies {
namespace {

constexpr const char* kUnnamedBase = "https://schema.invalid/root";
constexpr size_t kLongestChain = 100;

// Keywords whose value is a schema or a list of them, and those whose value is a table of them.
// The first of each pair apply to the value itself, and the second to its parts or to nothing.
constexpr std::string_view kInPlace = "allOf anyOf oneOf not if then else";
constexpr std::string_view kForParts =
    "items prefixItems additionalItems unevaluatedItems contains additionalProperties "
    "unevaluatedProperties propertyNames";
constexpr std::string_view kNamedInPlace = "dependencies dependentSchemas";
constexpr std::string_view kNamedForParts = "properties patternProperties definitions $defs";

constexpr std::string_view kSince2019 =
    "dependentRequired dependentSchemas unevaluatedItems unevaluatedProperties minContains "
    "maxContains";
constexpr std::string_view kCounts =
    "minLength maxLength minItems maxItems minContains maxContains minProperties maxProperties";

Draft draft_of(const Value& document) {
  const std::string uri = text_in(document, "$schema");
  const auto names = [&](const char* part) { return uri.find(part) != std::string::npos; };
  if (!uri.empty() && (!names("json-schema.org/") || names("draft-03") || names("/v1")))
    throw Error(format("$schema cannot be {}", uri), "name draft 4, 6, 7, 2019-09 or 2020-12");
  if (names("draft-04")) return Draft::k4;
  if (names("draft-06")) return Draft::k6;
  if (names("2019-09")) return Draft::k2019;
  return names("2020-12") ? Draft::k2020 : Draft::k7;
}

void for_each_subschema(const Value& schema, bool only_in_place,
                        const std::function<void(const Value&)>& visit) {
  for (const auto& [key, value] : schema.members()) {
    if (is_among(key, kNamedInPlace) || (!only_in_place && is_among(key, kNamedForParts))) {
      for (const auto& [name, inner] : value.members()) {
        if (key != "dependencies" || !inner.is<Value::Array>()) visit(inner);
      }
    } else if (is_among(key, kInPlace) || (!only_in_place && is_among(key, kForParts))) {
      if (key.ends_with("Of") || key == "prefixItems" ||
          (key == "items" && value.is<Value::Array>())) {
        for (const Value& inner : value.items()) visit(inner);
      } else {
        visit(value);
      }
    }
  }
}

// Returns the URI that `reference` means, and apart from it the fragment, decoded.
std::pair<std::string, std::string> split_uri(const std::string& base, std::string_view reference) {
  const size_t mark = std::min(reference.find('#'), reference.size());
  return {mark == 0 ? base : resolve_uri(base, reference.substr(0, mark)),
          percent_decoded(reference.substr(std::min(mark + 1, reference.size())))};
}

const Value* child_at(const Value& parent, std::string token) {
  RE2::GlobalReplace(&token, "~1", "/");
  RE2::GlobalReplace(&token, "~0", "~");
  if (parent.is<Object>()) return parent.find(token);
  const std::optional<size_t> index = parse_number<size_t>(token);
  return parent.is<Value::Array>() && index && *index < parent.items().size()
             ? &parent.items()[*index]
             : nullptr;
}

}  // namespace

SchemaGraph::SchemaGraph(Value document) : root_(std::move(document)), draft_(draft_of(root_)) {
  named_[kUnnamedBase] = &root_;
  add_schema(root_, kUnnamedBase);
  while (!unresolved_.empty()) {
    const Value* schema = unresolved_.back();
    unresolved_.pop_back();
    targets_[schema] = &resolve(*schema);
  }
  for (const auto& [schema, target] : targets_) {
    std::set<const Value*> open;
    refuse_cycles(*schema, open);
  }
}

void SchemaGraph::add_schema(const Value& schema, std::string base) {
  if (schema.is<bool>() || bases_.contains(&schema)) return;
  if (!schema.is<Object>()) throw Error("a schema is a table, true or false");
  const std::string id = text_in(schema, draft_ == Draft::k4 ? "id" : "$id");
  // People write titles there, which nothing can refer to.
  if (!id.empty() && id.find(' ') == std::string::npos && !is_only_reference(schema)) {
    const auto [uri, fragment] = split_uri(base, id);
    base = uri;
    named_[fragment.empty() ? uri : format("{}#{}", uri, fragment)] = &schema;
  }
  for (const char* key : {"$anchor", "$dynamicAnchor"}) {
    if (const Value* anchor = schema.find(key))
      named_[format("{}#{}", base, anchor->text())] = &schema;
  }
  bases_[&schema] = base;
  for (const auto& [key, value] : schema.members()) {
    try {
      check_keyword(key, value);
    } catch (const Error& error) {
      throw error.at(key);
    }
  }
  if (schema.find("$ref")) unresolved_.push_back(&schema);
  for_each_subschema(schema, false, [&](const Value& inner) { add_schema(inner, base); });
}

void SchemaGraph::check_keyword(const std::string& key, const Value& value) {
  if (is_among(key, "$dynamicRef $recursiveRef")) throw Error("it is not supported", "use $ref");
  if ((is_among(key, kSince2019) && draft_ < Draft::k2019) ||
      (key == "prefixItems" && draft_ < Draft::k2020))
    throw Error("the schema's draft has no such keyword",
                R"(add "$schema": "https://json-schema.org/draft/2020-12/schema")");
  if (key == "type") {
    for (const std::string& name :
         value.is<Value::Array>() ? value.texts() : std::vector{value.text()}) {
      if (!is_among(name, "null boolean integer number string array object"))
        throw Error(format("there is no type \"{}\"", name));
    }
  } else if (is_among(key, kCounts)) {
    if (value.number() < 0 || value.number() != std::floor(value.number()))
      throw Error("it is not a count");
  } else if (is_among(key, "minimum maximum multipleOf") ||
             (is_among(key, "exclusiveMinimum exclusiveMaximum") && !value.is<bool>())) {
    if (!std::isfinite(value.number()) || (key == "multipleOf" && value.number() <= 0))
      throw Error("it is out of range");
  } else if (is_among(key, "dependencies dependentRequired")) {
    for (const auto& [name, needs] : value.members()) {
      if (key != "dependencies" || needs.is<Value::Array>()) needs.texts();
    }
  } else if (key == "patternProperties") {
    for (const Value::Member& member : value.members()) compile(member.key);
  }
  // These throw for a value of another type.
  if (key == "pattern") compile(value.text());
  if (key == "required") value.texts();
  if (key == "enum") value.items();
  if (key == "uniqueItems") value.flag();
  if (key == "$ref") value.text();
}

void SchemaGraph::compile(const std::string& pattern) {
  if (!patterns_.try_emplace(pattern, pattern, RE2::Quiet).first->second.ok())
    check_pattern(pattern);
}

const Value& SchemaGraph::resolve(const Value& schema) {
  const std::string& reference = schema["$ref"].text();
  auto [uri, fragment] = split_uri(bases_.at(&schema), reference);
  const bool is_pointer = fragment.empty() || fragment.starts_with('/');
  const auto found = named_.find(is_pointer ? uri : format("{}#{}", uri, fragment));
  const Value* target = found == named_.end() ? nullptr : found->second;
  for (size_t at = 0; is_pointer && target && at < fragment.size();) {
    const size_t end = std::min(fragment.find('/', at + 1), fragment.size());
    if (bases_.contains(target)) uri = bases_.at(target);
    target = child_at(*target, fragment.substr(at + 1, end - at - 1));
    at = end;
  }
  if (!target)
    throw Error(format("$ref cannot be {}", reference), "refer to a definition within the schema");
  add_schema(*target, uri);
  return *target;
}

// A schema that comes back to itself without going into a part of the value would never finish.
void SchemaGraph::refuse_cycles(const Value& schema, std::set<const Value*>& open) {
  if (schema.is<bool>() || acyclic_.contains(&schema)) return;
  if (!open.insert(&schema).second || open.size() > kLongestChain)
    throw Error(format("$ref leads back to itself, or through more than {} schemas", kLongestChain),
                "recur only within properties or items");
  if (schema.find("$ref")) refuse_cycles(target_of(schema), open);
  if (!is_only_reference(schema))
    for_each_subschema(schema, true, [&](const Value& inner) { refuse_cycles(inner, open); });
  open.erase(&schema);
  acyclic_.insert(&schema);
}

}  // namespace stockade::policies
