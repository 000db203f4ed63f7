#include "gateway/models/reply.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/json.h"
#include "base/json_fields.h"
#include "base/text.h"

namespace stockade::gateway {
namespace {

constexpr size_t kLargestDocument = 32 << 20;

std::optional<uint64_t> count_at(const Value& table, std::string_view key) {
  const Value& value = field_in(table, key);
  if (!value.is<int64_t>() || value.integer() < 0) return std::nullopt;
  return std::min<uint64_t>(value.integer(), UINT32_MAX);
}

}  // namespace

// A stream is passed on in whole events, so that an event can be withheld.
std::string ModelReply::take(std::string bytes) {
  if (is_too_large_) return bytes;
  if (document_.size() + events_.unfinished().size() + bytes.size() > kLargestDocument) {
    is_too_large_ = true;
    is_final_ = false;
    return std::exchange(events_, {}).unfinished() + bytes;
  }
  if (!is_stream_) {
    document_ += bytes;
    return bytes;
  }
  std::string passed;
  events_.add(bytes, [&](const std::string& event) {
    if (read_event(event)) passed += event;
  });
  return passed;
}

std::string ModelReply::take_end() {
  if (is_too_large_) return {};
  if (is_stream_) return read_event(events_.unfinished()) ? events_.unfinished() : "";
  read_document(document_);
  return {};
}

bool ModelReply::read_event(const std::string& event) {
  // Parsing every event of a long reply would slow the stream.
  if (!revision_.empty() && event.find("\"usage\"") == std::string::npos &&
      event.find("[DONE]") == std::string::npos)
    return true;
  const std::string data = http::event_data(event);
  if (data == "[DONE]") is_final_ = is_final_ || tokens_.total() > 0;
  return read_document(data);
}

bool ModelReply::read_document(std::string_view json) {
  Value event;
  try {
    event = parse_json(json, "the reply");
  } catch (const Error&) {
    return true;  // It reports nothing, so the call is charged in full.
  }
  const Value& inner =
      field_in(event, operation_ == policies::Operation::kMessages ? "message" : "response");
  const Value& reply = is_stream_ && inner.is<Object>() ? inner : event;
  if (!text_in(reply, "model").empty()) revision_ = text_in(reply, "model");
  const Value& usage = field_in(reply, "usage");
  const bool has_counts =
      count_at(usage, "output_tokens") || count_at(usage, "completion_tokens") ||
      (operation_ == policies::Operation::kEmbeddings && count_at(usage, "prompt_tokens"));
  if (!has_counts) return true;
  if (operation_ == policies::Operation::kMessages) {
    read_anthropic_usage(usage);
  } else {
    read_openai_usage(usage);
  }

  // Some servers give a running count with every chunk, and a client may hang up on the first.
  const std::string type = text_in(event, "type");
  const Value& choices = field_in(event, "choices");
  const bool is_usage_alone = choices.is<Value::Array>() && choices.items().empty();
  is_final_ =
      !is_stream_ || is_usage_alone ||
      is_among(type, "message_delta response.completed response.incomplete response.failed");
  return !(hides_usage_ && is_usage_alone);
}

// OpenAI counts cached tokens as a part of the input.
void ModelReply::read_openai_usage(const Value& usage) {
  const bool is_chat = count_at(usage, "prompt_tokens").has_value();
  const uint64_t input = count_at(usage, is_chat ? "prompt_tokens" : "input_tokens").value_or(0);
  const Value& details = usage[is_chat ? "prompt_tokens_details" : "input_tokens_details"];
  tokens_.cached_input = std::min(input, count_at(details, "cached_tokens").value_or(0));
  tokens_.cache_write =
      std::min(input - tokens_.cached_input, count_at(details, "cache_write_tokens").value_or(0));
  tokens_.input = input - tokens_.cached_input - tokens_.cache_write;
  tokens_.output = count_at(usage, is_chat ? "completion_tokens" : "output_tokens").value_or(0);
}

// Anthropic counts cached tokens apart from the input. A later event gives totals, and may leave
// some out.
void ModelReply::read_anthropic_usage(const Value& usage) {
  const uint64_t written = count_at(usage, "cache_creation_input_tokens")
                               .value_or(tokens_.cache_write + tokens_.long_cache_write);
  tokens_.long_cache_write =
      std::min(written, count_at(usage["cache_creation"], "ephemeral_1h_input_tokens")
                            .value_or(tokens_.long_cache_write));
  tokens_.cache_write = written - tokens_.long_cache_write;
  tokens_.cached_input = count_at(usage, "cache_read_input_tokens").value_or(tokens_.cached_input);
  tokens_.input = count_at(usage, "input_tokens").value_or(tokens_.input);
  tokens_.output = count_at(usage, "output_tokens").value_or(tokens_.output);
}

}  // namespace stockade::gateway
