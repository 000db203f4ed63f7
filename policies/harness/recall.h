#pragma once

#include <string>

#include "base/digest.h"
#include "base/json.h"
#include "base/value.h"
#include "policies/harness/form.h"

namespace stockade::policies {

// What makes two calls the same. Among the loop's settings, `recalled` lists by this the results
// that stand in for calls that reach outside.
inline std::string recall_key(const std::string& tool, const Value& arguments) {
  return sha256_hex(tool + to_json(sorted(arguments)));
}

}  // namespace stockade::policies
