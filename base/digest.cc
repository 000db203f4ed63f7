#include "base/digest.h"

#include <sodium/crypto_shorthash.h>
#include <sodium/utils.h>
#include <unistd.h>

#include <array>

#include "base/error.h"

namespace stockade {

crypto_hash_sha256_state Sha256::initial_state() {
  crypto_hash_sha256_state state;
  crypto_hash_sha256_init(&state);
  return state;
}

void Sha256::add(std::string_view bytes) {
  crypto_hash_sha256_update(&state_, unsigned_data(bytes), bytes.size());
}

std::string Sha256::hex_digest() const {
  crypto_hash_sha256_state state = state_;
  std::string digest(crypto_hash_sha256_BYTES, '\0');
  crypto_hash_sha256_final(&state, unsigned_data(digest));
  return hex(digest);
}

std::string sha256_hex(std::string_view bytes) {
  Sha256 hash;
  hash.add(bytes);
  return hash.hex_digest();
}

std::string sha256_of_file(int fd, uint64_t most) {
  Sha256 hash;
  std::array<char, 65536> chunk;
  while (const size_t size =
             check(read(fd, chunk.data(), std::min<uint64_t>(chunk.size(), most)), "read a file")) {
    hash.add({chunk.data(), size});
    most -= size;
  }
  return hash.hex_digest();
}

std::optional<std::string> from_hex(std::string_view text) {
  std::string bytes(text.size() / 2, '\0');
  size_t size = 0;
  const int result = sodium_hex2bin(unsigned_data(bytes), bytes.size(), text.data(), text.size(),
                                    nullptr, &size, nullptr);
  return result == 0 ? std::optional(bytes) : std::nullopt;
}

std::optional<std::string> from_base64(std::string_view text) {
  std::string bytes(text.size(), '\0');
  size_t size = 0;
  const int result = sodium_base642bin(unsigned_data(bytes), bytes.size(), text.data(), text.size(),
                                       nullptr, &size, nullptr, sodium_base64_VARIANT_ORIGINAL);
  return result == 0 ? std::optional(bytes.substr(0, size)) : std::nullopt;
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

uint64_t keyed_hash(std::string_view bytes) {
  static const std::string key = random_bytes(crypto_shorthash_KEYBYTES);
  uint64_t hash = 0;
  static_assert(sizeof hash == crypto_shorthash_BYTES);
  crypto_shorthash(reinterpret_cast<unsigned char*>(&hash), unsigned_data(bytes), bytes.size(),
                   unsigned_data(std::string_view(key)));
  return hash;
}

std::string random_bytes(size_t count) {
  std::string bytes(count, '\0');
  check(getentropy(bytes.data(), count), "get random bytes");
  return bytes;
}

}  // namespace stockade
