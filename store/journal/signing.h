#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/value.h"

// Signed lines of JSON. The last member of such a line is an Ed25519 signature of the text before
// that member.
namespace stockade::store {

// The secret key of a state directory. The destructor wipes it from memory.
class SigningKey {
 public:
  // Reads the key, or makes it if the state directory has none.
  explicit SigningKey(const std::string& state);
  SigningKey(const SigningKey&) = delete;
  SigningKey& operator=(const SigningKey&) = delete;
  ~SigningKey();

  // Makes `secret` the key of a state directory, unless it is that already.
  static void install(const std::string& state, const std::string& secret);
  const std::string& secret() const { return secret_; }

  std::string public_key() const;  // In hex.
  // Returns `members` as JSON with "public_key" and "signature" added, and no line break.
  std::string signed_line(Object members) const;

 private:
  std::string secret_;
};

// Returns whether `text` has the form of a public key in hex.
bool is_public_key(std::string_view text);
// Returns whether signed_line() made exactly this line, with the secret half of `public_key`.
bool is_signed_by(std::string_view line, const std::string& public_key);

}  // namespace stockade::store
