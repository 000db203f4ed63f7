#include "gateway/tls/roots.h"

#include <openssl/pem.h>

#include <array>

#include "base/digest.h"
#include "base/error.h"
#include "base/os/fd.h"
#include "base/system_paths.h"
#include "gateway/tls/openssl.h"

namespace stockade::gateway {
namespace {

std::string big_endian(uint64_t number, size_t size) {
  std::string bytes(size, '\0');
  for (; size > 0; number >>= 8) bytes[--size] = static_cast<char>(number);
  return bytes;
}

std::string counted(const std::string& bytes, size_t count_size) {
  return big_endian(bytes.size(), count_size) + bytes;
}

}  // namespace

std::string read_system_roots() {
  for (const char* path : kRootBundles) {
    if (std::optional<std::string> pem = read_if_present(AT_FDCWD, path)) return *pem + "\n";
  }
  return {};
}

std::vector<std::string> certificates_in(const std::string& pem) {
  const openssl::Buffer text = openssl::reader_of(pem);
  std::vector<std::string> certificates;
  unsigned char* der = nullptr;
  long size = 0;
  while (PEM_bytes_read_bio(&der, &size, nullptr, PEM_STRING_X509, text.get(), nullptr, nullptr) ==
         1) {
    certificates.emplace_back(der, der + size);
    OPENSSL_free(der);
  }
  const bool is_whole = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
  const std::string reason = openssl::last_reason();
  if (!is_whole)
    throw Error("a trusted certificate is damaged: " + reason, "check network.ca_files");
  return certificates;
}

// Written by hand, because OpenSSL 3.0 cannot mark a PKCS #12 entry as trusted, which Java needs.
std::string java_trust_store(const std::string& pem) {
  constexpr uint32_t kMagic = 0xfeedfeed;
  constexpr uint32_t kVersion = 2;
  constexpr uint32_t kTrustedEntry = 2;
  const std::vector<std::string> certificates = certificates_in(pem);
  std::string store =
      big_endian(kMagic, 4) + big_endian(kVersion, 4) + big_endian(certificates.size(), 4);
  for (const std::string& der : certificates) {
    store += big_endian(kTrustedEntry, 4) + counted(std::to_string(store.size()), 2) +
             big_endian(0, 8) + counted("X.509", 2) + counted(der, 4);
  }
  std::string summed;
  for (const char letter : std::string_view("changeit")) summed += big_endian(letter, 2);
  summed += "Mighty Aphrodite" + store;
  std::array<unsigned char, SHA_DIGEST_LENGTH> sum;
  openssl::must(EVP_Digest(summed.data(), summed.size(), sum.data(), nullptr, EVP_sha1(), nullptr),
                "sum Java's trust store");
  return store.append(sum.begin(), sum.end());
}

}  // namespace stockade::gateway
