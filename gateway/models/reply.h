#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/http/events.h"
#include "base/value.h"
#include "policies/network/connections.h"

namespace stockade::gateway {

// Reads the token usage from a model's reply, as the reply passes through.
class ModelReply {
 public:
  // With `hides_usage`, the usage event that the gateway asked for is withheld from the client.
  ModelReply(policies::Operation operation, bool is_stream, bool hides_usage)
      : operation_(operation), is_stream_(is_stream), hides_usage_(hides_usage) {}

  // Both return the bytes to pass on to the client.
  std::string take(std::string bytes);
  std::string take_end();

  // Returns nothing until the final count has come.
  std::optional<policies::Tokens> usage() const {
    return is_final_ ? std::optional(tokens_) : std::nullopt;
  }
  const std::string& revision() const { return revision_; }

 private:
  // Both return false for what is to be hidden from the client.
  bool read_event(const std::string& event);
  bool read_document(std::string_view json);
  void read_openai_usage(const Value& usage);
  void read_anthropic_usage(const Value& usage);

  policies::Operation operation_;
  bool is_stream_;
  bool hides_usage_;
  std::string document_;  // The body so far, unless it is a stream.
  http::EventSplitter events_;
  bool is_too_large_ = false;
  bool is_final_ = false;
  policies::Tokens tokens_;
  std::string revision_;
};

}  // namespace stockade::gateway
