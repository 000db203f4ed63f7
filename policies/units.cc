#include "policies/units.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.h"
#include "base/text.h"

namespace stockade::policies {
namespace {

struct Unit {
  std::string_view name;
  uint64_t worth;
};

constexpr auto kTimeUnits = std::to_array<Unit>(
    {{"d", 86'400'000}, {"h", 3'600'000}, {"m", 60'000}, {"s", 1000}, {"ms", 1}});
constexpr auto kSizeUnits = std::to_array<Unit>(
    {{"TiB", 1ULL << 40}, {"GiB", 1ULL << 30}, {"MiB", 1ULL << 20}, {"KiB", 1ULL << 10}, {"B", 1}});

constexpr double kLongestMs = 3650 * 86'400'000.0;
constexpr double kLargestSize = 1ULL << 50;
constexpr uint64_t kMostProcesses = 4'000'000;  // The kernel has about this many pids.
constexpr double kFewestCpus = 0.01;            // The scheduler's shortest quota.
constexpr double kMostCpus = 8192;

std::string spelling(const Value& value) {
  if (value.is<int64_t>()) return std::to_string(value.integer());
  if (value.is<double>()) return format("{}", value.number());
  return std::string(trim(value.text()));
}

// Removes and returns the longest prefix made of `alphabet`.
std::string_view take(std::string_view& text, std::string_view alphabet) {
  const std::string_view prefix = text.substr(0, text.find_first_not_of(alphabet));
  text = trim(text.substr(prefix.size()));
  return prefix;
}

std::optional<double> take_number(std::string_view& text) {
  return parse_number<double>(take(text, "0123456789."));
}

std::optional<double> to_milliseconds(std::string_view text) {
  if (const auto seconds = parse_number<double>(text)) return *seconds * 1000;
  double total = 0;
  const auto* allowed = kTimeUnits.begin();  // Each unit once, the larger first.
  while (!text.empty()) {
    const auto count = take_number(text);
    allowed = std::ranges::find(allowed, kTimeUnits.end(), take(text, "dhms"), &Unit::name);
    if (!count || allowed == kTimeUnits.end()) return std::nullopt;
    total += *count * static_cast<double>(allowed++->worth);
  }
  return total;
}

std::optional<double> to_bytes(std::string_view text) {
  const auto count = take_number(text);
  const std::string suffix = lower_case(text);
  if (!count || suffix.empty()) return count;
  for (const Unit& unit : kSizeUnits) {
    const std::string name = lower_case(unit.name);
    if (suffix == name || suffix == name.substr(0, 1) || suffix == name.substr(0, 1) + "b") {
      return *count * static_cast<double>(unit.worth);
    }
  }
  return std::nullopt;
}

// Written so that NaN fails too.
bool within(std::optional<double> number, double least, double most) {
  return number && *number >= least && *number <= most;
}

Error not_a(std::string_view kind, std::string_view text, std::string_view examples) {
  return Error(format("\"{}\" is not {}", text, kind), format("write {}, or none", examples));
}

}  // namespace

std::optional<Duration> parse_duration(const Value& value) {
  const std::string text = spelling(value);
  if (text == "none") return std::nullopt;
  const auto total = to_milliseconds(text);
  if (!within(total, 1, kLongestMs)) {
    throw not_a("a duration from 1ms to 3650d", text, "500ms, 90s, 1h30m, 30d");
  }
  return Duration(std::llround(*total));
}

std::optional<uint64_t> parse_size(const Value& value) {
  const std::string text = spelling(value);
  if (text == "none") return std::nullopt;
  const auto total = to_bytes(text);
  if (!within(total, 1, kLargestSize)) {
    throw not_a("a size from 1B to 1024TiB", text, "512M, 2GiB");
  }
  return std::llround(*total);
}

std::optional<uint64_t> parse_count(const Value& value) {
  const std::string text = spelling(value);
  if (text == "none") return std::nullopt;
  const auto count = parse_number<uint64_t>(text);
  if (!count || *count < 1 || *count > kMostProcesses) {
    throw not_a(format("a count from 1 to {}", kMostProcesses), text, "a whole number");
  }
  return count;
}

std::optional<double> parse_cpus(const Value& value) {
  const std::string text = spelling(value);
  if (text == "none") return std::nullopt;
  const auto count = parse_number<double>(text);
  if (!within(count, kFewestCpus, kMostCpus)) {
    throw not_a("a number of processors from 0.01 to 8192", text, "0.5, 2");
  }
  return count;
}

std::optional<uint64_t> parse_tokens(const Value& value) {
  const std::string text = spelling(value);
  if (text == "none") return std::nullopt;
  const uint64_t count = parse_number<uint64_t>(text).value_or(0);
  if (count < 1 || count > 1'000'000'000'000)
    throw not_a("a count from 1 to 10^12", text, "a whole number");
  return count;
}

std::optional<double> parse_dollars(const Value& value) {
  const std::string text = spelling(value);
  if (text == "none") return std::nullopt;
  const auto dollars = parse_number<double>(text);
  if (!within(dollars, 1e-6, 1e9))
    throw not_a("a number of dollars from 0.000001 to 10^9", text, "2.50");
  return dollars;
}

std::string spell_duration(Duration duration) {
  std::string text;
  uint64_t rest = duration.count();
  for (const Unit& unit : kTimeUnits) {
    if (rest >= unit.worth) text += format("{}{}", rest / unit.worth, unit.name);
    rest %= unit.worth;
  }
  return text;
}

std::string spell_size(uint64_t bytes) {
  const Unit& unit =
      *std::ranges::find_if(kSizeUnits, [&](const Unit& u) { return bytes % u.worth == 0; });
  return format("{}{}", bytes / unit.worth, unit.name);
}

}  // namespace stockade::policies
