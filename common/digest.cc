#include "common/digest.h"

#include <sodium/crypto_hash_sha256.h>
#include <sodium/utils.h>
#include <unistd.h>

#include "common/error.h"

namespace stockade {
namespace {

const unsigned char* unsigned_data(std::string_view bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}

}  // namespace

std::string sha256_hex(std::string_view bytes) {
  std::string digest(crypto_hash_sha256_BYTES, '\0');
  crypto_hash_sha256(reinterpret_cast<unsigned char*>(digest.data()), unsigned_data(bytes),
                     bytes.size());
  return hex(digest);
}

std::string hex(std::string_view bytes) {
  std::string text(bytes.size() * 2, '\0');
  sodium_bin2hex(text.data(), text.size() + 1, unsigned_data(bytes), bytes.size());
  return text;
}

std::string base64(std::string_view bytes) {
  constexpr int kVariant = sodium_base64_VARIANT_ORIGINAL;
  std::string text(sodium_base64_encoded_len(bytes.size(), kVariant) - 1, '\0');
  sodium_bin2base64(text.data(), text.size() + 1, unsigned_data(bytes), bytes.size(), kVariant);
  return text;
}

std::string random_bytes(size_t count) {
  std::string bytes(count, '\0');
  check(getentropy(bytes.data(), count), "get random bytes");
  return bytes;
}

}  // namespace stockade
