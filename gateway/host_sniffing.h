#pragma once

#include <string>
#include <string_view>

#include "gateway/tls/tls.h"

namespace stockade::gateway {

// What a client's first bytes on a tunnel say about the host that it wants.
struct Greeting {
  enum class State : uint8_t {
    kUnclear,  // It names no host yet. It may be sent on, since a server may be meant to answer it.
    kPartial,  // It must be held until there is more.
    kRead,
  };

  State state = State::kRead;
  std::string host;  // Of a TLS hello or an HTTP request; empty for anything else.

  // `bytes` is all so far. Throws a Refusal for a hello or a request that cannot be read.
  static Greeting in(std::string_view bytes, Tls& tls);
};

}  // namespace stockade::gateway
