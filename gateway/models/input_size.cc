#include "gateway/models/input_size.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/digest.h"
#include "base/json.h"
#include "base/json_fields.h"
#include "base/text.h"
#include "gateway/models/image_tokens.h"

namespace stockade::gateway {
namespace {

constexpr uint64_t kToolPreamble = 1000;  // The prompt that a provider adds to explain tools.
constexpr uint64_t kPunctuation = 4;      // The most that is written round a key or a value.
constexpr uint64_t kLikelyBytesOfToken = 4;
constexpr uint64_t kLikelyImageTokens = 1500;

uint64_t chained_digest(uint64_t first, uint64_t second) {
  const std::array both = {first, second};
  return keyed_hash({reinterpret_cast<const char*>(both.data()), sizeof both});
}

class InputMeasurer {
 public:
  InputMeasurer(const Value& request, policies::Api api)
      : request_(request), api_(api), model_(text_in(request, "model")) {}

  InputSize run(size_t bytes) {
    size_.writes_cache = api_ == policies::Api::kOpenAi;  // It caches unasked.
    for (const Value& tool : items_in(request_, "tools")) {
      add_value(tool);
      largest_tool_ = std::max(largest_tool_, piece_.most);
      size_.preamble.push_back(take_piece());
    }
    for (const auto& [key, value] : request_.members()) add_member(key, value);
    if (!request_["tools"].is_null()) {
      size_.preamble.push_back({.most = kToolPreamble});
      added_ += kToolPreamble;
    }
    size_.most = bytes - std::min<uint64_t>(bytes, image_bytes_) + added_;
    return std::move(size_);
  }

 private:
  void add_member(const std::string& key, const Value& value) {
    if (value.is<Value::Array>() && is_among(key, "messages input system tools")) {
      if (key == "tools") return;
      uint64_t before = 0;
      for (const Value& item : value.items()) {
        add_part(item);
        if (key != "system") before = piece_.digest = chained_digest(before, piece_.digest);
        (key == "system" ? size_.preamble : size_.messages).push_back(take_piece());
      }
      return;
    }
    if (is_among(key, "metadata client_metadata diagnostics")) return;  // No model reads these.
    add_text(key);
    add_value(value);
    if (is_among(key, "cache_control prompt_cache_options")) note_cache(value);
    if (key == "previous_response_id" && !value.is_null()) piece_.uncounted = key;
    if (is_among(key, "conversation prompt") && !value.is_null()) size_.changing = key;
    if (is_among(key,
                 "model thinking reasoning context_management truncation tool_choice output_config "
                 "previous_response_id"))
      size_.settings = chained_digest(size_.settings, piece_.digest);
    size_.preamble.push_back(take_piece());
  }

  // A message, or a block of one. Clients move their marks for the cache from turn to turn, and
  // write the same text as a string or as a block, so neither changes the digest.
  void add_part(const Value& part) {
    if (part.is<Value::Array>()) {
      for (const Value& item : part.items()) add_part(item);
      return;
    }
    if (!part.is<Object>()) return add_value(part);
    const std::string type = text_in(part, "type");
    const bool is_image = is_among(type, "image image_url input_image computer_screenshot");
    if (is_image) add_image(part);
    if (!is_image) note_unseen_input(part, type);
    for (const auto& [key, value] : part.members()) {
      const bool is_mark = is_among(key, "cache_control prompt_cache_breakpoint");
      if (is_mark) note_cache(value);
      if (is_mark || (type == "text" && key == "type")) continue;
      if (is_image && key == (api_ == policies::Api::kAnthropic ? "source" : "image_url")) continue;
      if (type != "text" || key != "text") add_text(key);
      // The keys of a tool's arguments are the user's own.
      if (type != "tool_use" && is_among(key, "content output source")) {
        add_part(value);
      } else {
        add_value(value);
      }
    }
  }

  void note_unseen_input(const Value& part, const std::string& type) {
    const std::string source = text_in(part["source"], "type");
    if (is_among(type, "file input_file item_reference") ||
        (type == "document" && !is_among(source, "text content")))
      piece_.uncounted = "a part of type " + type;
    const bool is_only_id = type == "reasoning" ? text_in(part, "encrypted_content").empty() &&
                                                      items_in(part, "content").empty()
                                                : type.empty() && !part.find("role");
    if (part.find("id") && is_only_id) piece_.uncounted = "a stored item";
    size_.has_audio = size_.has_audio || type == "input_audio" || !part["audio"].is_null();
    if (source == "url" || !part["file_url"].is_null()) size_.changing = "a file at a URL";
    if (type == "container_upload") size_.changing = "a part of type " + type;
    if (size_.has_audio) size_.changing = "audio";
    if (is_among(type, "tool_reference tool_addition"))
      add_tokens(largest_tool_, largest_tool_ / 8);
  }

  void add_image(const Value& part) {
    const Value& url =
        part["image_url"].is<Object>() ? part["image_url"]["url"] : part["image_url"];
    const Value& given = api_ == policies::Api::kAnthropic ? field_in(part["source"], "data") : url;
    std::string_view data = given.is<std::string>() ? given.text() : std::string_view();
    if (api_ == policies::Api::kOpenAi)
      data = data.starts_with("data:") ? data.substr(data.find(',') + 1) : std::string_view();
    const uint64_t tokens = most_image_tokens(data, api_, model_);
    if (data.empty()) size_.fetched += tokens;
    image_bytes_ += data.size();
    piece_.digest = chained_digest(piece_.digest, keyed_hash(data));
    add_text(text_in(part["image_url"], "detail"));
    add_tokens(tokens, std::min(tokens, kLikelyImageTokens));
  }

  void add_value(const Value& value) {
    if (value.is<std::string>()) return add_text(value.text());
    if (value.is<Value::Array>()) {
      add_text("[");
      for (const Value& item : value.items()) add_value(item);
    } else if (value.is<Object>()) {
      add_text("{");
      for (const auto& [key, inner] : value.members()) {
        if (is_among(key, "cache_control prompt_cache_breakpoint")) note_cache(inner);
        add_text(key);
        add_value(inner);
      }
    } else {
      add_text(to_json(value));
    }
  }

  void add_text(std::string_view text) {
    piece_.digest = chained_digest(piece_.digest, keyed_hash(text));
    piece_.most += text.size() + kPunctuation;
    piece_.likely += text.size() / kLikelyBytesOfToken;
  }

  // For tokens that are not in the request as text.
  void add_tokens(uint64_t most, uint64_t likely) {
    piece_.most += most;
    piece_.likely += likely;
    added_ += most;
  }

  void note_cache(const Value& mark) {
    size_.writes_cache = true;
    const std::string lifetime = text_in(mark, "ttl");
    if (!lifetime.empty() && !is_among(lifetime, "5m 30m")) size_.writes_long_cache = true;
  }

  InputSize::Piece take_piece() { return std::exchange(piece_, {}); }

  const Value& request_;
  policies::Api api_;
  std::string model_;
  InputSize size_;
  InputSize::Piece piece_;
  uint64_t largest_tool_ = 0;
  uint64_t image_bytes_ = 0;
  uint64_t added_ = 0;
};

}  // namespace

InputSize InputSize::of(const Value& request, size_t bytes, policies::Api api) {
  return InputMeasurer(request, api).run(bytes);
}

}  // namespace stockade::gateway
