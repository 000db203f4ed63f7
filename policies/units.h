#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

#include "base/value.h"

// Quantities as users write them. Each parser takes a number or a string, returns nothing for
// "none", and refuses what is zero, negative or absurdly large.
namespace stockade::policies {

using Duration = std::chrono::milliseconds;

std::optional<Duration> parse_duration(const Value& value);  // 500ms, 1h30m, or seconds.
std::optional<uint64_t> parse_size(const Value& value);      // 512M, 2GiB, or bytes.
std::optional<uint64_t> parse_count(const Value& value);     // Up to 4,000,000.
std::optional<double> parse_cpus(const Value& value);
std::optional<uint64_t> parse_tokens(const Value& value);
std::optional<double> parse_dollars(const Value& value);

// Each returns a short spelling that parses back to the same quantity.
std::string spell_duration(Duration duration);
std::string spell_size(uint64_t bytes);

}  // namespace stockade::policies
