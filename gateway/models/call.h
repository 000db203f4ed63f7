#pragma once

#include <optional>
#include <string>

#include "gateway/gateway.h"
#include "gateway/http/transaction.h"
#include "gateway/models/reply.h"
#include "gateway/models/request.h"

namespace stockade::gateway {

// Returns the provider at `endpoint` whose API path best fits `target`, or null if none is there.
const policies::Provider* provider_at(const policies::NetworkConfig& network_config,
                                      const policies::Endpoint& endpoint,
                                      const std::string& target);

// One request to a model provider. It scans the request for secrets, reserves its worst-case cost,
// reads the usage from the reply, and records the charge. A call that was sent and whose usage
// never came is charged its whole reservation.
class ModelCall {
 public:
  // Reads the whole body from `task`, and returns once the request may be sent. Updates the length
  // in `head`, since the body may be rewritten. Throws a Refusal.
  ModelCall(Gateway& gateway, const policies::Provider& provider, http::Head& head,
            Transaction& task);
  ModelCall(const ModelCall&) = delete;
  ModelCall& operator=(const ModelCall&) = delete;
  ~ModelCall();

  // From now on the call may cost something, whether or not a reply comes.
  void note_sent() { was_sent_ = true; }
  std::string next_piece();  // Returns the next part of the request's body, or "" at the end.

  void take_head(http::Head& reply);
  // Both return the bytes to pass on to the task.
  std::string take_body(std::string bytes);
  std::string take_end();

 private:
  void read_body(const http::Head& head, Transaction& task);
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
