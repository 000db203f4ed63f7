#pragma once

#include <cstddef>
#include <string>

#include "base/value.h"
#include "engine/context.h"

// The bearer tokens by which callers identify themselves to the service. Only a token's SHA-256 is
// stored, so a token cannot be shown again.
namespace stockade::engine {

struct NewToken {
  std::string caller;
  std::string token;

  Value to_value() const { return Object{{"caller", caller}, {"token", token}}; }
};

// Throws kNotFound unless `caller` is the operator or is defined in config.toml.
NewToken create_token(const Context& context, const std::string& caller);

// Withdraws all of a caller's tokens, and returns how many there were.
size_t withdraw_tokens(const Context& context, const std::string& caller);

}  // namespace stockade::engine
