#pragma once

#include <chrono>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "base/value.h"
#include "runtime/conversation.h"
#include "runtime/guards.h"
#include "runtime/http_client.h"
#include "runtime/models/adapter.h"

namespace stockade::runtime {

// The provider has refused the conversation as too long.
struct ContextOverflow : Error {
  using Error::Error;
};

// Gets replies from the harness's model. It retries the failures that providers call temporary,
// drops a setting that the provider rejects, and turns to the Responses API if the provider asks
// for that.
class Model {
 public:
  Model(const Value& agent, Conversation& conversation, const Guards& guards);

  std::string_view adapter_version() const { return adapter()->version(); }
  // Rejects, on the record, each setting that the API does not have.
  void review_settings();
  // Throws a ContextOverflow, or another Error once retrying cannot help. The reply is empty
  // only if the context has an earlier one.
  Reply ask(const std::string& system, const std::deque<Value>& context, const Value::Array& tools);

 private:
  // Why one request to the model failed, and whether to send it again.
  struct FailedAttempt {
    Error error;
    bool may_retry = true;
    std::optional<std::chrono::milliseconds> pause;  // The wait that the provider asks for.
  };

  std::unique_ptr<Adapter> adapter() const;
  Value settings() const;
  std::string binding(const std::string& system, const std::deque<Value>& context,
                      const Value::Array& tools) const;
  std::variant<Reply, FailedAttempt> try_once(const Prompt& prompt);
  void adapt_to(const Value& error, const std::string& message);
  FailedAttempt failure_in_reply(const http::Head& head, const std::string& body);
  void reject(const std::string& setting, const std::string& reason);

  const Value& agent_;
  Conversation& conversation_;
  const Guards& guards_;
};

}  // namespace stockade::runtime
