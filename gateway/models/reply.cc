#include "gateway/models/reply.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"

namespace stockade::gateway {
namespace {

constexpr size_t kLargestDocument = 32 << 20;

std::optional<uint64_t> count_at(const Value& table, std::string_view key) {
  const Value& value = member(table, key);
  if (!value.is<int64_t>() || value.integer() < 0) return std::nullopt;
  return std::min<uint64_t>(value.integer(), UINT32_MAX);
}

}  // namespace

// A stream is passed on an event at a time, which is how any client reads it.
std::string ModelReply::take(std::string bytes) {
  if (is_lost_) return bytes;
  const size_t old_size = pending_.size();
  if (old_size + bytes.size() > kLargestDocument) {
    is_lost_ = true;
    is_final_ = false;
    return (is_stream_ ? std::exchange(pending_, {}) : "") + bytes;
  }
  if (!is_stream_) {
    pending_ += bytes;
    return bytes;
  }
  std::string passed;
  for (std::string_view rest = bytes; !rest.empty();) {
    const size_t size = std::min(rest.find('\n'), rest.size() - 1) + 1;
    pending_.append(rest.substr(0, size));
    rest.remove_prefix(size);
    if (!pending_.ends_with('\n')) break;
    const std::string_view line = std::string_view(pending_).substr(line_start_);
    if (line == "\n" || line == "\r\n") {
      if (read_event()) passed += pending_;
      pending_.clear();
    }
    line_start_ = pending_.size();
  }
  return passed;
}

std::string ModelReply::take_end() {
  if (is_lost_) return {};
  const bool is_shown = is_stream_ ? read_event() : read_document(pending_);
  return is_stream_ && is_shown ? pending_ : "";
}

bool ModelReply::read_event() {
  if (!revision_.empty() && pending_.find("\"usage\"") == std::string::npos &&
      pending_.find("[DONE]") == std::string::npos)
    return true;
  std::string data;
  for (const std::string_view line : split(pending_, '\n')) {
    if (line.starts_with("data:")) data.append(line.substr(5)).push_back('\n');
  }
  if (trim(data) == "[DONE]") is_final_ = is_final_ || tokens_.total() > 0;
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
      member(event, operation_ == policies::Operation::kMessages ? "message" : "response");
  const Value& reply = is_stream_ && inner.is<Object>() ? inner : event;
  if (!text_at(reply, "model").empty()) revision_ = text_at(reply, "model");
  const Value& usage = member(reply, "usage");
  const bool has_counts =
      count_at(usage, "output_tokens") || count_at(usage, "completion_tokens") ||
      (operation_ == policies::Operation::kEmbeddings && count_at(usage, "prompt_tokens"));
  if (!has_counts) return true;
  operation_ == policies::Operation::kMessages ? read_anthropic_usage(usage)
                                               : read_openai_usage(usage);

  // Some servers give a running count with every chunk, and a client may hang up on the first.
  const std::string type = text_at(event, "type");
  const Value& choices = member(event, "choices");
  const bool is_usage_alone = choices.is<Value::Array>() && choices.items().empty();
  is_final_ =
      !is_stream_ || is_usage_alone ||
      is_among(type, "message_delta response.completed response.incomplete response.failed");
  return !(hides_usage_ && is_usage_alone);
}

// Here what was cached is counted within the input.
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

// Here it is counted beside the input. A later event has totals, and may leave some out.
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
