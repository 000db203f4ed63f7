#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include "base/os/fd.h"
#include "protocol/service.h"

namespace stockade::service {

// One client's HTTP/1.1 connection, read and written in its own thread. Every wait has a deadline.
class Connection {
 public:
  using Headers = std::map<std::string, std::string>;  // By names in lower case.
  struct Head {
    std::string method;
    std::string target;
    Headers headers;

    std::string operator[](const std::string& name) const;
  };

  // `tls` is an SSL_CTX, or null.
  Connection(int socket, void* tls);
  ~Connection();

  int fd() const;
  // Empty at the end. This and read_body() throw a Rejection for what is malformed, large or slow.
  std::optional<Head> read_head();
  std::string read_body(size_t limit);

  void respond(unsigned status, const Headers& headers, std::string_view body);
  // A body in pieces. An empty piece ends it.
  void begin_response(unsigned status, const Headers& headers);
  void send_piece(std::string_view piece);

  bool has_responded() const;
  // Whether another request may follow. If not, this lets the client read the last response.
  bool carries_on();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// An SSL_CTX that lasts as long as the process.
void* make_tls_context(const std::string& certificate_pem, const std::string& key_pem);

}  // namespace stockade::service
