#pragma once

#include <string>

#include "base/value.h"

namespace stockade::lab {

// Figures as text for people.

std::string percent(double rate);
std::string points(double difference);  // Percentage points, with a sign.
std::string dollars(double cost);
// Returns one of a version's costs as text, which is "unknown" if a model had no price.
std::string cost_in(const Value& version, const char* key);
std::string seconds(double milliseconds);

// A `version` comes from VersionStats::described(), and a `comparison` from comparison_of().
std::string label_of(const Value& version);
std::string version_text(const Value& version);
std::string comparison_text(const Value& comparison);

}  // namespace stockade::lab
