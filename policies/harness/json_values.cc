#include "policies/harness/json_values.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/format.h"
#include "base/json.h"
#include "base/text.h"

namespace stockade::policies {
namespace {

// A number's magnitude: `digits` times ten to the power `exponent`. `digits` does not end in 0.
struct Decimal {
  uint64_t digits = 0;
  int exponent = 0;
};

Decimal decimal_of(const Value& number) {
  // For a double, this is the shortest text that reads back as it.
  const std::string text =
      number.is<int64_t>() ? format("{}", number.integer()) : format("{}", number.number());
  const size_t power = std::min(text.find('e'), text.size());
  Decimal decimal{.exponent = power < text.size() ? std::stoi(text.substr(power + 1)) : 0};
  for (size_t at = 0; at < power; ++at) {
    if (text[at] == '.') decimal.exponent -= static_cast<int>(power - at - 1);
    if (text[at] >= '0' && text[at] <= '9')
      decimal.digits = (decimal.digits * 10) + (text[at] - '0');
  }
  for (; decimal.digits != 0 && decimal.digits % 10 == 0; decimal.digits /= 10) ++decimal.exponent;
  return decimal;
}

}  // namespace

bool is_number(const Value& value) {
  return value.is<int64_t>() || value.is<double>();
}

long double exact_number(const Value& number) {
  return number.is<int64_t>() ? static_cast<long double>(number.integer()) : number.number();
}

bool is_multiple(const Value& number, const Value& positive_divisor) {
  const Decimal dividend = decimal_of(number);
  const Decimal divisor = decimal_of(positive_divisor);
  if (dividend.digits == 0 || divisor.digits == 0) return true;
  if (dividend.exponent < divisor.exponent) return false;
  __uint128_t rest = dividend.digits % divisor.digits;
  for (int power = divisor.exponent; power < dividend.exponent; ++power)
    rest = rest * 10 % divisor.digits;
  return rest == 0;
}

std::string comparable_text(const Value& value) {
  if (value.is<double>() && std::abs(value.number()) < 0x1p63 &&
      value.number() == std::floor(value.number()))
    return to_byte_json(static_cast<int64_t>(value.number()));
  std::vector<std::string> parts;
  if (value.is<Value::Array>()) {
    for (const Value& item : value.items()) parts.push_back(comparable_text(item));
    return format("[{}]", join(parts, ","));
  }
  if (!value.is<Object>()) return to_byte_json(value);
  for (const auto& [key, inner] : value.members())
    parts.push_back(format("{}:{}", to_byte_json(key), comparable_text(inner)));
  std::ranges::sort(parts);
  return format("{{{}}}", join(parts, ","));
}

}  // namespace stockade::policies
