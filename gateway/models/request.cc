#include "gateway/models/request.h"

#include <algorithm>

#include "base/error.h"
#include "base/json.h"
#include "base/json_fields.h"
#include "base/text.h"
#include "gateway/refusal.h"
#include "policies/network/rule.h"

namespace stockade::gateway {
namespace {

constexpr uint64_t kLeastThinking = 1024;
constexpr size_t kMostValues = 2'000'000;

std::string_view cap_keys(policies::Operation operation) {
  if (operation == policies::Operation::kChat) return "max_completion_tokens max_tokens";
  return operation == policies::Operation::kResponses  ? "max_output_tokens"
         : operation == policies::Operation::kMessages ? "max_tokens"
                                                       : "";
}

std::optional<uint64_t> asked_count(const Value& table, std::string_view key) {
  const Value& value = field_in(table, key);
  if (value.is_null()) return std::nullopt;
  if (!value.is<int64_t>() || value.integer() < 0 || value.integer() > INT32_MAX)
    throw Refusal(format("{} is not a count", key), "send a whole number", Refusal::kMalformed);
  return value.as<uint64_t>();
}

bool is_true(const Value& value) {
  return value.is<bool>() && value.flag();
}

}  // namespace

policies::Operation operation_of(const policies::Provider& provider, const std::string& method,
                                 const std::string& target) {
  if (const std::optional<policies::Operation> operation = provider.operation_at(method, target))
    return *operation;
  throw Refusal(policies::for_model_calls_only(provider));
}

ModelRequest::ModelRequest(policies::Operation operation, std::string body)
    : operation_(operation), text_(std::move(body)) {
  if (text_.size() > kMostValues &&
      std::cmp_greater(
          std::ranges::count_if(text_, [](char c) { return c == ',' || c == '[' || c == '{'; }),
          kMostValues))
    throw Refusal("the request has too many values", "send less at once", Refusal::kTooLarge);
  try {
    document_ = parse_json(text_, "the request");
    document_.members();
  } catch (const Error& error) {
    throw Refusal(error.what(), "send one JSON object, uncompressed", Refusal::kMalformed);
  }
  // Go's parser ignores case, and would let "Model" overrule the model that was priced.
  for (const auto& [key, value] : document_.members()) {
    if (key.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") == std::string::npos)
      continue;
    const bool is_ascii = std::ranges::all_of(key, [](unsigned char c) { return c < 0x80; });
    if (!is_ascii || is_among(lower_case(key),
                              "model messages input system tools n stream stream_options "
                              "service_tier max_tokens max_completion_tokens max_output_tokens"))
      throw Refusal("a key of the request is spelled in an unusual way", "write it in lower case",
                    Refusal::kMalformed);
  }
}

std::string ModelRequest::model() const {
  return text_in(document_, "model");
}

TierSettings ModelRequest::tiers() const {
  TierSettings settings;
  read_tiers(document_, settings);
  return settings;
}

bool ModelRequest::is_streamed() const {
  return is_true(document_["stream"]);
}

std::optional<uint64_t> ModelRequest::output_cap() const {
  if (operation_ == policies::Operation::kEmbeddings) return 0;
  std::optional<uint64_t> cap;
  for (const std::string_view key : split(cap_keys(operation_), ' '))
    cap = std::max(cap, asked_count(document_, key));
  // To some servers 0 means no limit.
  return cap == 0 && operation_ != policies::Operation::kMessages ? std::nullopt : cap;
}

uint64_t ModelRequest::least_output() const {
  const uint64_t least = asked_count(document_["thinking"], "budget_tokens") ? kLeastThinking + 1
                         : operation_ == policies::Operation::kResponses     ? 16
                                                                             : 1;
  return std::min(least, output_cap().value_or(least));
}

uint64_t ModelRequest::choices() const {
  return std::max({asked_count(document_, "n").value_or(1),
                   asked_count(document_, "best_of").value_or(1), uint64_t{1}});
}

// The operations that count refuse the other keys.
ModelRequest::ForCount ModelRequest::for_count() const {
  const std::string_view keys =
      operation_ == policies::Operation::kMessages
          ? "model messages system tools tool_choice thinking output_config context_management"
          : "model input instructions tools tool_choice parallel_tool_calls reasoning text "
            "truncation previous_response_id";
  Object members;
  size_t left_out = 0;
  for (const Value::Member& member : document_.members()) {
    if (is_among(member.key, keys)) {
      members.push_back(member);
    } else {
      left_out += to_byte_json(member.value).size();
    }
  }
  return {to_byte_json(std::move(members)), left_out};
}

void ModelRequest::replace(Value document) {
  document_ = std::move(document);
  text_ = to_byte_json(document_);
}

void ModelRequest::cap_output(uint64_t tokens, const policies::Provider& provider) {
  if (operation_ == policies::Operation::kCompaction || (output_cap() && *output_cap() <= tokens))
    return;
  const std::vector<std::string_view> keys = split(cap_keys(operation_), ' ');
  for (const std::string_view key : keys) {
    if (!document_[key].is_null()) document_.set(std::string(key), tokens);
  }
  // OpenAI's reasoning models refuse the older key, and other servers may not know the newer.
  if (!output_cap())
    document_.set(
        std::string(provider.name == "openai" || provider.base_url.host == "api.openai.com"
                        ? keys.front()
                        : keys.back()),
        tokens);
  if (asked_count(document_["thinking"], "budget_tokens") >= tokens) {
    Value thinking = document_["thinking"];
    thinking.set("budget_tokens", tokens - 1);
    document_.set("thinking", thinking);
  }
  is_changed_ = true;
}

bool ModelRequest::ask_for_usage() {
  if (operation_ != policies::Operation::kChat || !is_streamed() ||
      is_true(field_in(document_["stream_options"], "include_usage")))
    return false;
  Value options = document_["stream_options"].is<Object>() ? document_["stream_options"] : Object();
  options.set("include_usage", true);
  document_.set("stream_options", options);
  return is_changed_ = true;
}

std::string ModelRequest::take_text() {
  return is_changed_ ? to_byte_json(document_) : std::move(text_);
}

}  // namespace stockade::gateway
