#include "policies/network/prices.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/glob.h"
#include "base/json.h"
#include "policies/units.h"

namespace stockade::policies {
namespace {

constexpr auto kOptionalRates =
    std::to_array<std::pair<const char*, std::optional<double> Price::*>>({
        {"cached_input", &Price::cached_input},
        {"cache_write", &Price::cache_write},
        {"long_cache_write", &Price::long_cache_write},
        {"audio_input", &Price::audio_input},
        {"audio_output", &Price::audio_output},
        {"web_search", &Price::web_search},
        {"file_search", &Price::file_search},
    });

double parse_rate(const Value& value) {
  if (value.number() >= 0 && value.number() <= 1e9) return value.number();
  throw Error("not a price", "write dollars per million tokens");
}

double parse_factor(const Value& value, double least) {
  if (value.number() >= least && value.number() <= 1000) return value.number();
  throw Error("not a factor", format("write a number from {} to 1000", least));
}

}  // namespace

Price Price::from(const Value& table, const Place& place) {
  Price price;
  const auto count = [](const Value& value) { return parse_tokens(value).value_or(UINT32_MAX); };
  std::vector<Field> fields = {
      {"input", [&](const Value& v) { price.input = parse_rate(v); }},
      {"output", [&](const Value& v) { price.output = parse_rate(v); }},
      {"max_output", [&](const Value& v) { price.max_output = count(v); }},
      {"max_input", [&](const Value& v) { price.max_input = count(v); }},
      {"long_context", [&](const Value& v) { price.long_context = count(v); }},
      {"long_input_factor", [&](const Value& v) { price.long_input_factor = parse_factor(v, 1); }},
      {"long_output_factor",
       [&](const Value& v) { price.long_output_factor = parse_factor(v, 1); }},
      {"tiers", [&](const Value& v) {
         for (const auto& [name, factor] : v.members()) price.tiers[name] = parse_factor(factor, 0);
       }}};
  for (const auto& rate : kOptionalRates)
    fields.push_back({rate.first, [&](const Value& v) { price.*rate.second = parse_rate(v); }});
  read_table(table, place, fields);
  if (!table.find("input") || !table.find("output"))
    throw Error("a price needs both input and output", "write 0 for what is free")
        .at(place.of(table));
  return price;
}

Value Price::to_value() const {
  Value table = Object{{"input", input}, {"output", output}, {"max_output", max_output}};
  for (const auto& [key, rate] : kOptionalRates) {
    if (this->*rate) table.add(key, this->*rate);
  }
  if (max_input) table.add("max_input", max_input);
  if (long_context != UINT64_MAX) {
    table.add("long_context", long_context);
    table.add("long_input_factor", long_input_factor);
    table.add("long_output_factor", long_output_factor);
  }
  Object factors;
  for (const auto& [name, factor] : tiers) factors.push_back({name, factor});
  if (!factors.empty()) table.add("tiers", factors);
  return table;
}

// Anthropic states its cache prices as multiples of the input's. OpenAI's differ by model.
double Price::of(const Tokens& tokens, Api api) const {
  const bool by_multiples = api == Api::kAnthropic;
  const double read = cached_input.value_or(by_multiples ? input * 0.1 : input);
  const double write = cache_write.value_or(by_multiples ? input * 1.25 : input);
  const double long_write =
      long_cache_write.value_or(std::max(write, 2 * (by_multiples ? input : write)));
  const auto at = [](uint64_t count, double rate) {
    return static_cast<double>(count) * rate / 1e6;
  };
  const double in = at(tokens.input, input) + at(tokens.cached_input, read) +
                    at(tokens.cache_write, write) + at(tokens.long_cache_write, long_write) +
                    at(tokens.audio_input, audio_input.value_or(input));
  const double out =
      at(tokens.output, output) + at(tokens.audio_output, audio_output.value_or(output));
  return tokens.all_input() > long_context ? in * long_input_factor + out * long_output_factor
                                           : in + out;
}

std::optional<double> Price::factor_of(const std::set<std::string>& names) const {
  double product = 1;
  for (const std::string& name : names) {
    const auto found = tiers.find(name);
    // Flex never costs more than the standard tier.
    if (found == tiers.end() && name != "flex") return std::nullopt;
    if (found != tiers.end()) product *= found->second;
  }
  return product;
}

std::optional<Price> listed_price(Api api, const std::string& model) {
  static const Value list = parse_json(kListPrices, "the list prices");
  const Value& models = list[api == Api::kOpenAi ? "openai" : "anthropic"];
  // A fine-tuned model is named ft:BASE:OWNER:SUFFIX:ID.
  const std::string name = model.starts_with("ft:") ? model.substr(0, model.find(':', 3)) : model;
  for (const std::string& key : {name, without_date(name)}) {
    if (const Value* table = models.find(key)) return Price::from(*table, {"", key});
  }
  return std::nullopt;
}

std::string without_date(const std::string& model) {
  const size_t dash = model.rfind("-20", model.size() - std::min<size_t>(model.size(), 9));
  if (dash == std::string::npos) return model;
  const auto is_shaped = [&](const char* shape) { return matches_name(shape, model.substr(dash)); };
  return is_shaped("-20[0-9][0-9][01][0-9][0-3][0-9]") ||
                 is_shaped("-20[0-9][0-9]-[01][0-9]-[0-3][0-9]")
             ? model.substr(0, dash)
             : model;
}

}  // namespace stockade::policies
