#pragma once

#include <string>

#include "common/digest.h"
#include "common/json.h"
#include "common/value.h"
#include "policies/harness/form.h"

namespace stockade {

// What makes two calls the same. Among the loop's settings, `recalled` lists by this the results
// that stand in for calls that reach outside.
inline std::string recall_key(const std::string& tool, const Value& arguments) {
  return sha256_hex(tool + to_json(sorted(arguments)));
}

}  // namespace stockade
