#pragma once

#include <string>

#include "base/value.h"

namespace stockade::lab {

// Figures as people read them. A version and a comparison are as lab/version_stats.h describes them.

std::string percent(double rate);
std::string points(double difference);
std::string dollars(double cost);
std::string seconds(double milliseconds);

std::string label_of(const Value& version);
std::string version_text(const Value& version);
std::string comparison_text(const Value& comparison);

}  // namespace stockade::lab
