#pragma once

#include <string>
#include <string_view>

#include "gateway/tls/tls.h"

namespace stockade::gateway {

// The host that a client names in the first bytes of a tunnel. The gateway checks it because one
// server may host many names, of which the task is granted only some.
struct SniffedHost {
  enum class State : uint8_t {
    // No host is named yet. The bytes may be sent on, since the client may be waiting for an
    // answer.
    kUnclear,
    kPartial,  // A TLS hello or an HTTP head has begun. Hold the bytes until it is whole.
    // Sniffing is over.
    kRead,
  };

  State state = State::kRead;
  std::string host;  // From a TLS hello or an HTTP request. Empty for any other protocol.

  // `bytes` is all that the client has sent. Throws a Refusal for a malformed hello or request.
  static SniffedHost in(std::string_view bytes, Tls& tls);
};

}  // namespace stockade::gateway
