#pragma once

#include <memory>
#include <optional>
#include <string>

#include "gateway/io/stream.h"

namespace stockade::gateway {

// TLS to the task and to upstreams. OpenSSL is slow to start, so each part waits for its first use.
class Tls {
 public:
  // The socket must outlive the stream.
  struct Secured {
    std::unique_ptr<Stream> stream;
    bool is_http2 = false;
  };

  struct Hello {
    enum class State : uint8_t { kPartial, kWhole, kMalformed } state = State::kMalformed;
    std::string server_name;
  };

  // `roots` is what upstreams' certificates must lead to, as PEM.
  explicit Tls(std::string roots);
  ~Tls();

  std::string authority_pem();
  // Plays `host` to the task. Both throw a Refusal if the other side is not who it should be.
  Secured accept(Socket& socket, const std::string& host);
  Secured connect(Socket& socket, const std::string& host, bool offers_http2);
  // Reads a client's first bytes, and answers nothing.
  Hello read_hello(std::string_view bytes);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace stockade::gateway
