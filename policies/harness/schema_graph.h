#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include <re2/re2.h>

#include "base/value.h"

namespace stockade::policies {

enum class Draft : uint8_t { k4, k6, k7, k2019, k2020 };

// A JSON Schema that is well formed, with its references resolved and its patterns compiled.
class SchemaGraph {
 public:
  // Throws as Schema's constructor does.
  explicit SchemaGraph(Value document);
  SchemaGraph(const SchemaGraph&) = delete;
  SchemaGraph& operator=(const SchemaGraph&) = delete;

  const Value& root() const { return root_; }
  Draft draft() const { return draft_; }
  const Value& target_of(const Value& schema) const { return *targets_.at(&schema); }  // Of $ref.
  const RE2& pattern(const std::string& text) const { return patterns_.at(text); }
  // Before 2019, a schema that has $ref means nothing else.
  bool is_only_reference(const Value& schema) const {
    return draft_ <= Draft::k7 && schema.find("$ref");
  }

 private:
  void add_schema(const Value& schema, std::string base);
  void check_keyword(const std::string& key, const Value& value);
  void compile(const std::string& pattern);
  const Value& resolve(const Value& schema);
  void refuse_cycles(const Value& schema, std::set<const Value*>& open);

  const Value root_;
  Draft draft_;
  std::map<const Value*, std::string> bases_;  // The base URI of each subschema.
  std::map<std::string, const Value*> named_;  // By URI.
  std::vector<const Value*> unresolved_;
  std::map<const Value*, const Value*> targets_;
  std::map<std::string, RE2> patterns_;
  std::set<const Value*> acyclic_;
};

}  // namespace stockade::policies
