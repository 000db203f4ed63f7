#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/value.h"
#include "policies/network/prices.h"

namespace stockade::gateway {

// What a request shows of its own input tokens, since a token takes at least a byte. It is in
// pieces, so that it can be compared with an earlier request.
struct InputSize {
  struct Piece {
    uint64_t digest = 0;
    uint64_t most = 0;
    uint64_t likely = 0;
    std::string uncounted;  // Names input whose size does not bound its tokens, such as a PDF.
  };

  uint64_t settings = 0;        // A digest of the model, and of what changes how it reads the rest.
  std::vector<Piece> preamble;  // Each tool, each block of the system prompt, and each other key.
  std::vector<Piece> messages;  // Each digest covers the messages before it too.
  uint64_t most = 0;            // For the whole request.
  uint64_t fetched = 0;         // For pictures at URLs, which may differ from one call to the next.
  std::string changing;         // Names other input that may differ so, and has no bound.
  bool has_audio = false;
  bool writes_cache = false;
  bool writes_long_cache = false;

  // `bytes` is the size of the request's text.
  static InputSize of(const Value& request, size_t bytes, policies::Api api);
};

}  // namespace stockade::gateway
