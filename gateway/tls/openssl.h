#pragma once

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <memory>
#include <string>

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

// Takes it off the queue, where it would be blamed on the next call.
inline std::string last_reason() {
  const char* reason = ERR_reason_error_string(ERR_peek_last_error());
  ERR_clear_error();
  return reason ? reason : "no reason was given";
}

// Passes through a pointer that is not null, or a result that is not 0.
template <typename Result>
Result must(Result result, const char* action) {
  if (!result) throw Error(format("cannot {}: {}", action, last_reason()));
  return result;
}

inline Buffer reader_of(std::string_view bytes) {
  return Buffer(must(BIO_new_mem_buf(bytes.data(), static_cast<int>(bytes.size())), "read memory"));
}

}  // namespace stockade::gateway::openssl
