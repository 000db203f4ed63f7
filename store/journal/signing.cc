#include "store/journal/signing.h"

#include <sodium/crypto_sign.h>
#include <sodium/utils.h>
#include <unistd.h>

#include "base/digest.h"
#include "base/error.h"
#include "base/json.h"
#include "base/os/bounded_wait.h"
#include "base/os/fd.h"

namespace stockade::store {
namespace {

constexpr const char* kSecretFile = "signing-key";
constexpr std::string_view kDomain = "stockade signature 1\n";
constexpr std::string_view kLead = ",\"signature\":\"";
constexpr std::string_view kTail = "\"}";

// A secret key ends with its public half.
void write_key(int state, const std::string& secret) {
  replace_file(state, "public-key", hex(secret.substr(crypto_sign_SEEDBYTES)) + "\n", 0644);
  replace_file_durably(state, kSecretFile, secret);
}

// The lock keeps two tasks that start together from making different keys.
std::string make_key(int state) {
  lock_or_give_up(state, LOCK_EX, "the making of the signing key", nullptr);
  if (std::optional<std::string> made = read_if_present(state, kSecretFile)) return *made;
  std::string secret(crypto_sign_SECRETKEYBYTES, '\0');
  std::string open(crypto_sign_PUBLICKEYBYTES, '\0');
  const std::string seed = random_bytes(crypto_sign_SEEDBYTES);
  crypto_sign_seed_keypair(unsigned_data(open), unsigned_data(secret), unsigned_data(seed));
  write_key(state, secret);
  return secret;
}

}  // namespace

SigningKey::SigningKey(const std::string& state) {
  const Fd directory = open_at(AT_FDCWD, state, O_RDONLY | O_DIRECTORY);
  std::optional<std::string> stored = read_if_present(directory.get(), kSecretFile);
  secret_ = stored ? std::move(*stored) : make_key(directory.get());
  if (secret_.size() != crypto_sign_SECRETKEYBYTES) {
    throw Error(format("{}/{} is not a key", state, kSecretFile),
                "restore it, or remove it for a new one");
  }
}

void SigningKey::install(const std::string& state, const std::string& secret) {
  if (secret.size() != crypto_sign_SECRETKEYBYTES) throw Error("that is no signing key");
  const Fd directory = open_at(AT_FDCWD, state, O_RDONLY | O_DIRECTORY);
  if (read_if_present(directory.get(), kSecretFile) != secret) write_key(directory.get(), secret);
}

SigningKey::~SigningKey() {
  sodium_memzero(secret_.data(), secret_.size());
}

std::string SigningKey::public_key() const {
  std::string open(crypto_sign_PUBLICKEYBYTES, '\0');
  crypto_sign_ed25519_sk_to_pk(unsigned_data(open), unsigned_data(secret_));
  return hex(open);
}

std::string SigningKey::signed_line(Object members) const {
  members.push_back({"public_key", public_key()});
  std::string line = to_json(std::move(members));
  line.pop_back();
  const std::string message = std::string(kDomain) + line;
  std::string signature(crypto_sign_BYTES, '\0');
  crypto_sign_detached(unsigned_data(signature), nullptr, unsigned_data(message), message.size(),
                       unsigned_data(secret_));
  return format("{}{}{}{}", line, kLead, hex(signature), kTail);
}

bool is_public_key(std::string_view text) {
  return from_hex(text).value_or("").size() == crypto_sign_PUBLICKEYBYTES;
}

bool is_signed_by(std::string_view line, const std::string& public_key) {
  const size_t lead = line.rfind(kLead);
  if (lead == std::string_view::npos || !is_public_key(public_key)) return false;
  const std::string signature =
      from_hex(line.substr(lead + kLead.size(), size_t{2} * crypto_sign_BYTES)).value_or("");
  // Compare with the one spelling that signed_line() makes, so that upper-case hex does not pass.
  if (signature.size() != crypto_sign_BYTES ||
      line.substr(lead) != format("{}{}{}", kLead, hex(signature), kTail)) {
    return false;
  }
  const std::string message = format("{}{}", kDomain, line.substr(0, lead));
  const std::string key = from_hex(public_key).value();
  return crypto_sign_verify_detached(unsigned_data(signature), unsigned_data(message),
                                     message.size(), unsigned_data(key)) == 0;
}

}  // namespace stockade::store
