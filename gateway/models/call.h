#pragma once

#include <memory>

#include "gateway/gateway.h"
#include "gateway/http/head_rules.h"
#include "gateway/models/reply.h"

namespace stockade::gateway {

// The provider at an endpoint whose path suits `target` best; null if none is there.
const policies::Provider* provider_at(const policies::Wiring& wiring,
                                      const policies::Endpoint& endpoint,
                                      const std::string& target);

// One request to a provider, from its screening to its settlement.
class ModelCall {
 public:
  // Reads the request whole, and returns once it may go. `head` is made to suit the new body.
  ModelCall(Gateway& gateway, const policies::Provider& provider, Head& head, Leg& task);
  ModelCall(const ModelCall&) = delete;
  ModelCall& operator=(const ModelCall&) = delete;
  ~ModelCall();

  // From here on it may cost something, whether or not a reply comes.
  void note_sent() { was_sent_ = true; }
  std::string next_piece();  // Of the body; empty at the end.

  void take_head(Head& reply);
  // Each returns what to pass on.
  std::string take_body(std::string bytes);
  std::string take_end();

 private:
  void read_body(const Head& head, Leg& task);
  void admit(ModelRequest& request);
  Spend spend_of(const policies::Tokens& tokens) const;
  const char* settle();

  Gateway& gateway_;
  const policies::Provider& provider_;
  policies::Operation operation_;
  std::optional<Meter::Buffer> buffer_;
  std::string body_;
  size_t body_sent_ = 0;

  int64_t number_ = 0;
  std::string model_;
  std::optional<policies::Price> price_;
  std::optional<Spend> reserved_;
  bool hides_usage_ = false;
  bool was_sent_ = false;
  int status_ = 0;
  std::optional<ModelReply> reply_;
};

}  // namespace stockade::gateway
