#pragma once

#include <optional>
#include <string>

#include "base/value.h"
#include "gateway/models/usage.h"

namespace stockade::gateway {

// Returns the API operation that a request is for. Throws a Refusal for the rest of the provider's
// API, which the task may not use the key for.
policies::Operation operation_of(const policies::Provider& provider, const std::string& method,
                                 const std::string& target);

// The JSON body of a request to a model: what it asks for, and the gateway's edits to it.
class ModelRequest {
 public:
  // Throws a Refusal unless `body` is a JSON object that every parser would read alike.
  ModelRequest(policies::Operation operation, std::string body);

  policies::Operation operation() const { return operation_; }
  const Value& document() const { return document_; }
  size_t size() const { return text_.size(); }
  std::string model() const;
  TierSettings tiers() const;
  bool is_streamed() const;
  std::optional<uint64_t> output_cap() const;  // For each choice.
  // The smallest output cap that the provider would accept.
  uint64_t least_output() const;
  uint64_t choices() const;
  // The body of a request that counts this one's input tokens.
  struct ForCount {
    std::string text;
    size_t bytes_left_out = 0;
  };
  ForCount for_count() const;

  void replace(Value document);
  void cap_output(uint64_t tokens, const policies::Provider& provider);
  // Has a chat stream report its usage. Returns true if the client had not asked for that itself.
  bool ask_for_usage();

  // Returns the body to send, which is the client's own bytes unless it was edited.
  std::string take_text();

 private:
  policies::Operation operation_;
  std::string text_;
  Value document_;
  bool is_changed_ = false;
};

}  // namespace stockade::gateway
