#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "gateway/io/stream.h"

namespace stockade::gateway {

// The gateway's TLS, as a server to the task and as a client to real servers. OpenSSL is slow to
// start, so each context is made at its first use.
class Tls {
 public:
  // The socket must outlive the stream.
  struct Session {
    std::unique_ptr<Stream> stream;
    bool is_http2 = false;
  };

  // What the first bytes from a client say, read as a TLS ClientHello.
  struct Hello {
    enum class State : uint8_t { kPartial, kWhole, kMalformed } state = State::kMalformed;
    std::string server_name;
  };

  // `roots` holds, as PEM, the authorities that real servers' certificates must lead to.
  explicit Tls(std::string roots);
  ~Tls();

  // Returns the certificate of the task's own authority, which the first call creates.
  std::string authority_pem();
  // accept() acts as `host` to the task, and connect() verifies that the server is `host`. Both
  // throw a Refusal if the peer names another host or a certificate is not trusted.
  Session accept(Socket& socket, const std::string& host);
  Session connect(Socket& socket, const std::string& host, bool offers_http2);
  // Parses a client's first bytes as a TLS hello, and sends no answer.
  Hello read_hello(std::string_view bytes);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace stockade::gateway
