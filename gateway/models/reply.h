#pragma once

#include <optional>
#include <string>

#include "gateway/models/request.h"

namespace stockade::gateway {

// Reads what a model's reply says that it used, as the reply goes by.
class ModelReply {
 public:
  // With `hides_usage`, the event that only the gateway asked for is kept from the client.
  ModelReply(policies::Operation operation, bool is_stream, bool hides_usage)
      : operation_(operation), is_stream_(is_stream), hides_usage_(hides_usage) {}

  // Each returns what to pass on.
  std::string take(std::string bytes);
  std::string take_end();

  // Empty until the last word on it has come.
  std::optional<policies::Tokens> usage() const {
    return is_final_ ? std::optional(tokens_) : std::nullopt;
  }
  const std::string& revision() const { return revision_; }

 private:
  bool read_event();  // False if it is to be hidden.
  bool read_document(std::string_view json);
  void read_openai_usage(const Value& usage);
  void read_anthropic_usage(const Value& usage);

  policies::Operation operation_;
  bool is_stream_;
  bool hides_usage_;
  std::string pending_;    // The whole reply, or the event that has begun.
  size_t line_start_ = 0;  // Within that event.
  bool is_lost_ = false;
  bool is_final_ = false;
  policies::Tokens tokens_;
  std::string revision_;
};

}  // namespace stockade::gateway
