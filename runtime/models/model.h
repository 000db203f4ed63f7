#pragma once

#include "runtime/conversation.h"
#include "runtime/guards.h"
#include "runtime/http_client.h"
#include "runtime/models/adapter.h"

namespace stockade::runtime {

// The provider will not take a conversation so long.
struct ContextOverflow : Error {
  using Error::Error;
};

// Gets a reply from the harness's model, trying again where the providers say that may help.
class Model {
 public:
  Model(const Value& agent, Conversation& conversation, const Guards& guards);

  std::string_view adapter_version() const { return adapter_->version(); }
  // Records each setting that the API does not have.
  void review_settings();
  // Throws if there is none to be had.
  Reply ask(const std::string& system, const std::deque<Value>& context, const Value::Array& tools);

 private:
  struct Setback {
    Error error;
    bool may_pass = true;
    std::optional<std::chrono::milliseconds> pause;  // That the provider asks for.
  };

  Value settings() const;
  std::variant<Reply, Setback> try_once(const std::string& body);
  Setback setback_in(const HttpHead& head, const std::string& body);
  void reject(const std::string& setting, const std::string& reason);

  const Value& agent_;
  Conversation& conversation_;
  const Guards& guards_;
  std::unique_ptr<Adapter> adapter_;
};

}  // namespace stockade::runtime
