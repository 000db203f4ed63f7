#include "engine/images/go_duration.h"

#include <map>

#include "base/error.h"
#include "base/text.h"

namespace stockade::engine {

std::chrono::nanoseconds parse_go_duration(const std::string& text) {
  constexpr double kLongest = 1e17;
  static const std::map<std::string_view, double> units = {
      {"ns", 1},  {"us", 1e3}, {"µs", 1e3},   {"ms", 1e6},
      {"s", 1e9}, {"m", 6e10}, {"h", 3.6e12}, {"d", 8.64e13}};
  double total = 0;
  for (std::string_view rest = text == "0" ? "0s" : std::string_view(text); !rest.empty();) {
    const std::string_view digits = rest.substr(0, rest.find_first_not_of("0123456789."));
    rest.remove_prefix(digits.size());
    const std::optional<double> number = parse_number<double>(digits);
    const auto unit = units.find(rest.substr(0, rest.find_first_of("0123456789.")));
    if (number && unit != units.end()) total += *number * unit->second;
    if (!number || unit == units.end() || total > kLongest)
      throw Error(format("{} is no duration", text), "write it as 30s or 1m30s");
    rest.remove_prefix(unit->first.size());
  }
  return std::chrono::nanoseconds(static_cast<int64_t>(total));
}

}  // namespace stockade::engine
