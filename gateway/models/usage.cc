#include "gateway/models/usage.h"

#include <algorithm>
#include <optional>

#include "base/json_fields.h"
#include "base/text.h"

namespace stockade::gateway {
namespace {

std::optional<uint64_t> count_at(const Value& table, std::string_view key) {
  const Value& value = field_in(table, key);
  if (!value.is<int64_t>() || value.integer() < 0) return std::nullopt;
  return std::min<uint64_t>(value.integer(), UINT32_MAX);
}

// Moves up to the reported count out of `whole`, and returns it.
uint64_t take_part(uint64_t& whole, const Value& table, std::string_view key) {
  const uint64_t part = std::min(whole, count_at(table, key).value_or(0));
  whole -= part;
  return part;
}

// OpenAI counts cached tokens as a part of the input.
policies::Tokens openai_tokens(const Value& usage) {
  const bool is_chat = count_at(usage, "prompt_tokens").has_value();
  policies::Tokens tokens{
      .input = count_at(usage, is_chat ? "prompt_tokens" : "input_tokens").value_or(0),
      .output = count_at(usage, is_chat ? "completion_tokens" : "output_tokens").value_or(0)};
  // Some servers count thinking only in the total.
  const uint64_t total = count_at(usage, "total_tokens").value_or(0);
  if (total > tokens.total()) tokens.output = total - tokens.input;

  const Value& in = field_in(usage, is_chat ? "prompt_tokens_details" : "input_tokens_details");
  tokens.cached_input = take_part(tokens.input, in, "cached_tokens");
  tokens.cache_write = take_part(tokens.input, in, "cache_write_tokens");
  tokens.long_cache_write =
      take_part(tokens.cache_write, field_in(in, "cache_write_tokens_details"), "ttl_12h_tokens");
  tokens.audio_input = take_part(tokens.input, in, "audio_tokens");
  tokens.audio_output =
      take_part(tokens.output, field_in(usage, "completion_tokens_details"), "audio_tokens");
  return tokens;
}

// Anthropic counts cached tokens apart from the input.
policies::Tokens anthropic_tokens(const Value& usage, policies::Tokens tokens) {
  const uint64_t written = count_at(usage, "cache_creation_input_tokens")
                               .value_or(tokens.cache_write + tokens.long_cache_write);
  tokens.long_cache_write =
      std::min(written, count_at(field_in(usage, "cache_creation"), "ephemeral_1h_input_tokens")
                            .value_or(tokens.long_cache_write));
  tokens.cache_write = written - tokens.long_cache_write;
  tokens.cached_input = count_at(usage, "cache_read_input_tokens").value_or(tokens.cached_input);
  tokens.input = count_at(usage, "input_tokens").value_or(tokens.input);
  tokens.output = count_at(usage, "output_tokens").value_or(tokens.output);
  return tokens;
}

void add_tokens(policies::Tokens& sum, const policies::Tokens& more) {
  using policies::Tokens;
  for (const auto kind :
       {&Tokens::input, &Tokens::cached_input, &Tokens::cache_write, &Tokens::long_cache_write,
        &Tokens::audio_input, &Tokens::output, &Tokens::audio_output})
    sum.*kind += more.*kind;
}

}  // namespace

void read_tiers(const Value& table, TierSettings& settings) {
  for (const char* key : {"service_tier", "speed", "inference_geo"}) {
    if (std::string name = text_in(table, key); !name.empty()) settings[key] = std::move(name);
  }
}

std::set<std::string> billed_tiers(const TierSettings& settings, const policies::Provider& provider,
                                   const policies::Price& price) {
  std::set<std::string> names;
  for (const auto& [key, name] : settings) {
    // Anthropic's priority is capacity that was paid for in advance.
    const bool is_standard =
        is_among(name, "auto default standard standard_only on_demand global not_available") ||
        (provider.api == policies::Api::kAnthropic && key == "service_tier");
    if (!is_standard || price.tiers.contains(name)) names.insert(name);
  }
  if (price.tiers.contains(provider.region())) names.insert(provider.region());
  return names;
}

bool Usage::read_openai(const Value& reply) {
  const Value& usage = field_in(reply, "usage");
  read_tiers(reply, tiers);
  if (!count_at(usage, "output_tokens") && !count_at(usage, "completion_tokens") &&
      !count_at(usage, "total_tokens") && !count_at(usage, "prompt_tokens"))
    return false;
  tokens = openai_tokens(usage);
  web_searches = file_searches = 0;
  for (const Value& item : items_in(reply, "output")) {
    const std::string type = text_in(item, "type");
    const std::string action = text_in(field_in(item, "action"), "type");
    if (type == "web_search_call" && (action.empty() || action == "search")) ++web_searches;
    if (type == "file_search_call") ++file_searches;
    // These are billed by the session or by the picture, which the reply does not report.
    if (is_among(type, "code_interpreter_call image_generation_call") ||
        text_in(field_in(item, "environment"), "type").starts_with("container"))
      has_unpriced_tool = true;
  }
  // These models search once for each call.
  if (text_in(reply, "model").find("-search-") != std::string::npos) ++web_searches;
  return true;
}

bool Usage::read_anthropic(const Value& reply) {
  const Value& usage = field_in(reply, "usage");
  read_tiers(usage, tiers);
  tokens = anthropic_tokens(usage, tokens);
  web_searches =
      count_at(field_in(usage, "server_tool_use"), "web_search_requests").value_or(web_searches);
  if (const Value::Array& rounds = items_in(usage, "iterations"); !rounds.empty()) {
    // The totals cover only the rounds of type "message". Where there are several of those, each
    // has a context of its own length, and may have another model.
    const auto is_message = [](const Value& round) { return text_in(round, "type") == "message"; };
    is_in_rounds = std::ranges::count_if(rounds, is_message) != 1 ||
                   text_in(rounds.back(), "type") == "fallback_message";
    other_rounds.clear();
    for (const Value& round : rounds) {
      if (is_in_rounds || !is_message(round))
        other_rounds.push_back({text_in(round, "model"), anthropic_tokens(round, {})});
    }
  }
  return count_at(usage, "output_tokens").has_value();
}

Bill bill_for(const Usage& usage, const policies::Provider& provider, const std::string& model) {
  const std::optional<policies::Price> asked = provider.price_of(model);
  Bill bill{.is_priced = !usage.has_unpriced_tool};
  std::vector<Usage::Round> rounds = usage.other_rounds;
  if (!usage.is_in_rounds) rounds.push_back({{}, usage.tokens});
  for (const auto& [own_model, tokens] : rounds) {
    add_tokens(bill.tokens, tokens);
    const std::optional<policies::Price> price =
        own_model.empty() ? asked : provider.price_of(own_model);
    const std::optional<double> factor =
        price ? price->factor_of(billed_tiers(usage.tiers, provider, *price)) : std::nullopt;
    if (price) bill.cost += price->of(tokens, provider.api) * factor.value_or(1);
    if (!factor && tokens.total() > 0) bill.is_priced = false;
  }
  const auto add_searches = [&](uint64_t count, std::optional<double> rate) {
    bill.cost += static_cast<double>(count) * rate.value_or(0) / 1000;
    if (!rate && count > 0) bill.is_priced = false;
  };
  add_searches(usage.web_searches, asked ? asked->web_search : std::nullopt);
  add_searches(usage.file_searches, asked ? asked->file_search : std::nullopt);
  return bill;
}

}  // namespace stockade::gateway
