#pragma once

#include <string>
#include <vector>

#include "base/value.h"
#include "policies/config.h"

namespace stockade::lab {

// What a builder may read in place of the manual.

// A JSON Schema for each file that users write, by its name without an ending.
const Value& schemas();

// Of a place in a harness's document. It is empty where anything, or nothing, is allowed.
const Value& schema_at(const std::vector<std::string>& steps);

// The tools, checks, providers and policies that a harness can name on this host.
Value catalog(const policies::Config& config);

// descriptions.toml, and its text.
const Value& descriptions();
extern const std::string_view kDescriptions;

}  // namespace stockade::lab
