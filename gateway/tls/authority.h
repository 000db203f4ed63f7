#pragma once

#include <map>
#include <string>

#include "gateway/tls/openssl.h"

namespace stockade::gateway {

// The certificate authority of one task. Its key exists only in this process's memory.
class Authority {
 public:
  Authority();

  std::string certificate_pem() const;
  // Has `session` present a certificate for `host`, which is a name or an address.
  void present_certificate(SSL* session, const std::string& host);

 private:
  openssl::Key key_;
  openssl::Key server_key_;
  openssl::Certificate certificate_;
  std::map<std::string, openssl::Certificate> issued_;
};

}  // namespace stockade::gateway
