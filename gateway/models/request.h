#pragma once

#include <optional>
#include <string>

#include "base/value.h"
#include "policies/network/connections.h"

namespace stockade::gateway {

// Returns the API operation that a request is for. Throws a Refusal for the rest of the provider's
// API, which the task may not use the key for.
policies::Operation operation_of(const policies::Provider& provider, const std::string& method,
                                 const std::string& target);

// The JSON body of a request to a model: how much it can cost, and the edits that bound that.
class ModelRequest {
 public:
  // Throws a Refusal unless `body` is a JSON object that every parser would read alike.
  ModelRequest(policies::Operation operation, std::string body);

  const Value& document() const { return document_; }
  std::string model() const;

  // An upper bound on input tokens, since a token takes at least a byte. It does not hold for a
  // request that refuse_unbounded() refuses.
  uint64_t most_input() const;
  // most_input(), at the highest rate that the request could be billed at.
  policies::Tokens costliest_input() const;
  std::optional<uint64_t> output_cap() const;  // For each choice.
  // The smallest output cap that the provider would accept.
  uint64_t least_output() const;
  uint64_t choices() const;
  // Throws a Refusal if the provider may use more than the body shows.
  void refuse_unbounded(bool is_cost_limited) const;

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
