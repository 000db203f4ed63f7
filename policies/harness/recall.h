#pragma once

#include <string>

#include "base/digest.h"
#include "base/json.h"
#include "base/value.h"
#include "policies/harness/form.h"

namespace stockade::policies {

// Returns a key that is equal for two calls of one tool with the same arguments. In a replay, the
// loop's setting `recalled` maps these keys to recorded results.
inline std::string recall_key(const std::string& tool, const Value& arguments) {
  return sha256_hex(tool + to_json(sorted(arguments)));
}

}  // namespace stockade::policies
