#pragma once

#include <string>

#include "base/value.h"
#include "engine/groups/interpolation.h"

// Brings the tables of a compose file to the one form that `docker compose config` prints. Each
// function throws at a key that is unknown, not supported or malformed, and names it.
namespace stockade::engine {

struct ComposeScope {
  std::string file;       // For errors.
  std::string directory;  // Where relative paths start.
  std::string home;
  VariableLookup variables;
};

// `key` is the table's own, such as "services.db".
Value normal_service(const Value& service, const std::string& key, const ComposeScope& scope);
// For an entry of "networks", "volumes", "secrets" or "configs", which `kind` names.
Value normal_resource(const std::string& kind, const Value& resource, const std::string& key,
                      const ComposeScope& scope);

// Lays one normal service over another, as `extends` and a second file do.
Value merged_service(const Value& base, const Value& over);

// Returns a scalar as text. Throws at a list or a table.
std::string scalar_text(const Value& value);
// Return nothing for null. A lone scalar counts as a list of one.
Value::Array items_or_none(const Value& value);
Object members_or_none(const Value& value);

}  // namespace stockade::engine
