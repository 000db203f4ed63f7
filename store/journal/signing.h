#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/value.h"

// Signed lines of JSON. The last member of one is an Ed25519 signature of all that is before it.
namespace stockade::store {

// The key of a state directory.
class SigningKey {
 public:
  // Makes it on first use.
  explicit SigningKey(const std::string& state);
  SigningKey(const SigningKey&) = delete;
  SigningKey& operator=(const SigningKey&) = delete;
  ~SigningKey();

  std::string public_key() const;  // In hex.
  // Adds "public_key" and "signature". The line has no line break.
  std::string signed_line(Object members) const;

 private:
  std::string secret_;
};

bool is_public_key(std::string_view text);
bool is_signed_by(std::string_view line, const std::string& public_key);

}  // namespace stockade::store
