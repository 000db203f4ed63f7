#pragma once

#include <sodium/crypto_hash_sha256.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace stockade {

// Bytes as libsodium takes them.
inline const unsigned char* unsigned_data(std::string_view bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}
inline unsigned char* unsigned_data(std::string& bytes) {
  return reinterpret_cast<unsigned char*>(bytes.data());
}

// A SHA-256 that is fed in pieces.
class Sha256 {
 public:
  void add(std::string_view bytes);
  std::string hex_digest() const;  // Of all that has been added so far.

 private:
  crypto_hash_sha256_state state_ = initial_state();
  static crypto_hash_sha256_state initial_state();
};

std::string sha256_hex(std::string_view bytes);
// Of a file from its present offset, up to `most` bytes.
std::string sha256_of_file(int fd, uint64_t most = UINT64_MAX);
std::string hex(std::string_view bytes);
std::string base64(std::string_view bytes);
std::optional<std::string> from_hex(std::string_view text);
std::optional<std::string> from_base64(std::string_view text);
std::string random_bytes(size_t count);

}  // namespace stockade
