#pragma once

#include <string>

#include "base/value.h"
#include "policies/policy.h"

// Policies as documents, whichever syntax they came in.
namespace stockade::policies {

// Lays `document` over `policy`: a value replaces, a list adds. `extends` is left to the loader.
void merge_document(Policy& policy, const Value& document, const std::string& name);

// Refuses keys that are each valid but cannot hold together.
void check_consistency(const Policy& policy);

// One document per meaning. It leaves out defaults, so a key added later changes no digest.
Value canonical_document(const Policy& policy);
// Every key, with defaults.
Value complete_document(const Policy& policy);

std::string policy_digest(const Policy& policy);

// "NAME:LINE: KEY", the place of a value in a file.
std::string place_of(const Value& value, std::string_view name, std::string_view key);

}  // namespace stockade::policies
