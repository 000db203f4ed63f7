#pragma once

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <memory>
#include <string>
#include <string_view>

#include "base/error.h"

// Owners for OpenSSL's objects.
namespace stockade::gateway::openssl {

template <auto Free>
struct Freer {
  void operator()(auto* object) const { Free(object); }
};
using Key = std::unique_ptr<EVP_PKEY, Freer<EVP_PKEY_free>>;
using Certificate = std::unique_ptr<X509, Freer<X509_free>>;
using Context = std::unique_ptr<SSL_CTX, Freer<SSL_CTX_free>>;
using Session = std::unique_ptr<SSL, Freer<SSL_free>>;
using Buffer = std::unique_ptr<BIO, Freer<BIO_free>>;

// Returns OpenSSL's last error and clears its queue, or the next call would be blamed for it.
inline std::string last_reason() {
  const char* reason = ERR_reason_error_string(ERR_peek_last_error());
  ERR_clear_error();
  return reason ? reason : "no reason was given";
}

// Returns `result`, or throws "cannot ACTION" if it is null or 0.
template <typename Result>
Result must(Result result, const char* action) {
  if (!result) throw Error(format("cannot {}: {}", action, last_reason()));
  return result;
}

inline Buffer reader_of(std::string_view bytes) {
  return Buffer(must(BIO_new_mem_buf(bytes.data(), static_cast<int>(bytes.size())), "read memory"));
}

}  // namespace stockade::gateway::openssl
