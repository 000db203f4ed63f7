#pragma once

#include <optional>
#include <string>

#include "base/value.h"
#include "policies/network/connections.h"

namespace stockade::gateway {

// Throws a Refusal for anything else that the provider offers.
policies::Operation operation_of(const policies::Provider& provider, const std::string& method,
                                 const std::string& target);

// The JSON of a request to a model.
class ModelRequest {
 public:
  // Throws a Refusal if it is not JSON that every parser reads alike.
  ModelRequest(policies::Operation operation, std::string body);

  const Value& document() const { return document_; }
  std::string model() const;

  // A token takes at least a byte. What has no such bound is for refuse_unbounded().
  uint64_t most_input() const;
  policies::Tokens dearest_input() const;
  std::optional<uint64_t> output_cap() const;  // For each choice.
  uint64_t least_output() const;
  uint64_t choices() const;
  // Throws a Refusal if the provider may use more than the body shows.
  void refuse_unbounded(bool is_cost_limited) const;

  void cap_output(uint64_t tokens, const policies::Provider& provider);
  // A chat stream reports usage only if asked. True if the client had not.
  bool ask_for_usage();

  // As it came, unless it has been changed.
  std::string take_text();

 private:
  policies::Operation operation_;
  std::string text_;
  Value document_;
  bool is_changed_ = false;
};

// `table[key]`, or null if `table` is no table.
const Value& member(const Value& table, std::string_view key);
std::string text_at(const Value& table, std::string_view key);

}  // namespace stockade::gateway
