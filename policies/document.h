#pragma once

#include <string>
#include <string_view>

#include "base/value.h"
#include "policies/policy.h"

// Converts between a Policy and a document, which is a Value from TOML or JSON.
namespace stockade::policies {

// Lays `document` over `policy`: a single value replaces the old one, and a list adds to it.
// `extends` is left to PolicyLoader. `name` is the file's name, for errors.
void merge_document(Policy& policy, const Value& document, const std::string& name);

// Throws if the policy has keys that are each valid but cannot hold together.
void check_consistency(const Policy& policy);

// Returns the same document for any two policies that mean the same. Keys at their defaults are
// left out, so that adding a key to Stockade changes no digest.
Value canonical_document(const Policy& policy);
// Returns a document with every key, including those at their defaults.
Value complete_document(const Policy& policy);

// Returns the SHA-256 that identifies the canonical document.
std::string policy_digest(const Policy& policy);

// Returns "NAME:LINE: KEY", which begins an error about a value in a file.
std::string place_of(const Value& value, std::string_view name, std::string_view key);

}  // namespace stockade::policies
