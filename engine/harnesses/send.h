#pragma once

#include <string>

#include "base/value.h"
#include "engine/context.h"

namespace stockade::engine {

// A message for the model of a running harness.
struct SendRequest {
  std::string task;
  std::string text;  // At most 32 KiB.
};

// Names the task whose supervisor has taken the message. The model may not have read it yet.
struct SendResult {
  std::string id;

  Value to_value() const { return Object{{"id", id}, {"sent", true}}; }
};

// Gives a running harness's model a message at its next turn. The harness's [redact] rules are
// applied first, so the journal never holds what they remove.
SendResult send_message(const Context& context, const SendRequest& request);

}  // namespace stockade::engine
