#include "gateway/models/request.h"

#include <algorithm>
#include <functional>

#include "base/error.h"
#include "base/json.h"
#include "base/json_fields.h"
#include "base/text.h"
#include "gateway/refusal.h"
#include "policies/network/rule.h"

namespace stockade::gateway {
namespace {

constexpr uint64_t kToolPreamble = 1000;  // The prompt that a provider adds to explain tools.
constexpr uint64_t kLargestImage = 5000;  // A few bytes can hold a large picture.
constexpr uint64_t kLeastThinking = 1024;
constexpr size_t kMostValues = 2'000'000;

// These keys add input that the provider stores or fetches, or start work that no reply reports.
constexpr std::string_view kUnboundedKeys =
    "previous_response_id conversation prompt background web_search_options audio mcp_servers "
    "container fallbacks thread resumption compaction";
constexpr std::string_view kUnboundedParts =
    "item_reference file input_file input_audio container_upload";
// Tools that the client runs. Anthropic's have a date after these names.
constexpr std::string_view kClientTools =
    "function custom namespace local_shell apply_patch computer computer_use_preview bash "
    "text_editor memory";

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

// Visits each table of a conversation, but not the schemas and arguments of tools, whose keys are
// the user's own.
void for_each_part(const Value& value, const std::function<void(const Value&)>& visit) {
  if (value.is<Value::Array>()) {
    for (const Value& item : value.items()) for_each_part(item, visit);
  } else if (value.is<Object>()) {
    visit(value);
    const bool is_call = text_in(value, "type") == "tool_use";
    for (const auto& [key, inner] : value.members()) {
      if (!is_call && is_among(key, "messages input system content output source"))
        for_each_part(inner, visit);
    }
  }
}

bool is_image(const Value& part) {
  return is_among(text_in(part, "type"), "image image_url input_image computer_screenshot");
}

std::string unbounded_part(const Value& part) {
  const std::string type = text_in(part, "type");
  const std::string source = text_in(field_in(part, "source"), "type");
  const std::string url = text_in(part, "image_url") + text_in(field_in(part, "image_url"), "url");
  if (is_among(type, kUnboundedParts) || (type == "document" && !is_among(source, "text content")))
    return "a part of type " + type;
  if (is_image(part) && source != "base64" && !url.starts_with("data:"))
    return "an image that is not in the request";
  return part.members().size() == 1 && part.find("id") ? "a stored item" : "";
}

bool is_client_tool(const Value& tool) {
  const std::string type = text_in(tool, "type");
  if (type == "tool_search") return text_in(tool, "execution") == "client";
  if (type == "shell")
    return is_among(text_in(field_in(tool, "environment"), "type"), "local") ||
           field_in(tool, "environment").is_null();
  return type.empty() || is_among(type.substr(0, type.find("_20")), kClientTools);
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
  if (std::cmp_greater(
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
    if (!is_ascii ||
        is_among(
            lower_case(key),
            "model n stream stream_options max_tokens max_completion_tokens max_output_tokens"))
      throw Refusal("a key of the request is spelled in an unusual way", "write it in lower case",
                    Refusal::kMalformed);
  }
}

std::string ModelRequest::model() const {
  return text_in(document_, "model");
}

uint64_t ModelRequest::most_input() const {
  uint64_t tokens = text_.size() + (document_["tools"].is_null() ? 0 : kToolPreamble);
  for_each_part(document_,
                [&](const Value& part) { tokens += is_image(part) ? kLargestImage : 0; });
  return tokens;
}

policies::Tokens ModelRequest::costliest_input() const {
  // An escape could hide the keys that ask for a cache.
  const auto mentions = [&](std::string_view key) {
    return text_.find(key) != std::string::npos || text_.find("\\u00") != std::string::npos;
  };
  if (operation_ == policies::Operation::kMessages && !mentions("\"cache_control\""))
    return {.input = most_input()};
  if (operation_ == policies::Operation::kMessages && mentions("\"ttl\""))
    return {.long_cache_write = most_input()};
  return {.cache_write = most_input()};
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

void ModelRequest::refuse_unbounded(bool is_cost_limited) const {
  std::string found =
      operation_ == policies::Operation::kCompaction ? "compaction by the provider" : "";
  for (const auto& [key, value] : document_.members()) {
    const bool is_off = value.is_null() || (value.is<bool>() && !value.flag()) ||
                        (value.is<Value::Array>() && value.items().empty());
    if (is_among(key, kUnboundedKeys) && !is_off) found = key;
    const bool sets_price = is_cost_limited && is_among(key, "service_tier speed inference_geo");
    if (sets_price && !is_off &&
        !is_among(text_in(document_, key), "auto default flex standard standard_only global"))
      found = format("a {} with a price of its own", key);
  }
  for_each_part(document_, [&](const Value& part) {
    if (found.empty()) found = unbounded_part(part);
  });
  for (const Value& tool : items_in(document_, "tools")) {
    if (!is_client_tool(tool)) found = format("the provider's own tool {}", text_in(tool, "type"));
  }
  if (!found.empty())
    throw Refusal(format("no ceiling can be kept with {}", found),
                  "leave it out, or lift --tokens and --cost");
}

void ModelRequest::cap_output(uint64_t tokens, const policies::Provider& provider) {
  if (output_cap() && *output_cap() <= tokens) return;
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
  const auto is_on = [](const Value& value) { return value.is<bool>() && value.flag(); };
  if (operation_ != policies::Operation::kChat || !is_on(document_["stream"]) ||
      is_on(field_in(document_["stream_options"], "include_usage")))
    return false;
  Value options = document_["stream_options"].is<Object>() ? document_["stream_options"] : Object();
  options.set("include_usage", true);
  document_.set("stream_options", options);
  return is_changed_ = true;
}

std::string ModelRequest::take_text() {
  return is_changed_ ? to_json(document_) : std::move(text_);
}

}  // namespace stockade::gateway
