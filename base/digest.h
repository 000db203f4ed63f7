#pragma once

#include <sodium/crypto_hash_sha256.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// SHA-256, hex, base64 and random bytes. Strings here hold arbitrary bytes.
namespace stockade {

// Casts a string's bytes to the type that libsodium takes.
inline const unsigned char* unsigned_data(std::string_view bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}
inline unsigned char* unsigned_data(std::string& bytes) {
  return reinterpret_cast<unsigned char*>(bytes.data());
}

// Computes the SHA-256 of bytes that arrive in pieces.
class Sha256 {
 public:
  void add(std::string_view bytes);
  std::string hex_digest() const;  // The digest of the bytes so far. More may be added afterwards.

 private:
  crypto_hash_sha256_state state_ = initial_state();
  static crypto_hash_sha256_state initial_state();
};

std::string sha256_hex(std::string_view bytes);
// Returns the hex digest of up to `most` bytes, read from the file's current offset.
std::string sha256_of_file(int fd, uint64_t most = UINT64_MAX);
// Returns a quick hash for comparing texts within this process. Its key is secret, so nobody can
// make two texts with one hash.
uint64_t keyed_hash(std::string_view bytes);
// These two encode bytes: in lower-case hex, and in standard base64 with padding.
std::string hex(std::string_view bytes);
std::string base64(std::string_view bytes);
// These two decode, and return nothing if `text` is malformed.
std::optional<std::string> from_hex(std::string_view text);
std::optional<std::string> from_base64(std::string_view text);
// Returns up to 256 bytes that are fit for a key.
std::string random_bytes(size_t count);

}  // namespace stockade
