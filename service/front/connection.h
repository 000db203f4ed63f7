#pragma once

#include <openssl/types.h>

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/http/message.h"
#include "base/http/parser.h"

namespace stockade::service {

// One client's HTTP/1.1 connection, which its own thread reads and writes. Every wait has a
// deadline. A write throws if the client has gone or has stopped reading.
class Connection {
 public:
  using Headers = std::map<std::string, std::string>;  // Of a response.

  // Borrows the socket, which must be non-blocking. `tls` is null for plain HTTP.
  Connection(int socket, SSL_CTX* tls);

  int fd() const { return socket_; }
  // These two throw a Rejection for a request that is malformed, too large or too slow.
  std::optional<http::Head> read_head();  // Returns nothing if the client sends no more requests.
  std::string read_body(size_t limit);

  void respond(unsigned status, const Headers& headers, std::string_view body);
  // Begins a response whose body follows in pieces. An empty piece ends it.
  void begin_response(unsigned status, const Headers& headers);
  void send_piece(std::string_view piece);

  bool has_responded() const { return has_responded_; }
  // Ends the exchange, and returns whether another request may follow.
  bool finish_exchange();

 private:
  using Clock = std::chrono::steady_clock;

  std::optional<size_t> transfer(short events, Clock::time_point deadline,
                                 const std::function<ssize_t()>& read_or_write);
  std::optional<size_t> read_more(Clock::time_point deadline);
  void write(std::string_view bytes);
  void parse_until(const std::function<bool()>& step, Clock::time_point deadline,
                   Clock::duration grace_per_byte);
  std::string response_head(unsigned status, const Headers& headers, std::optional<size_t> size);

  int socket_;
  std::unique_ptr<SSL, void (*)(SSL*)> tls_;
  std::unique_ptr<http::Parser> parser_;  // Of the current request. Null before the first.
  std::string unread_;
  bool is_head_request_ = false;
  bool is_chunked_ = false;  // The client can take a response in chunks.
  bool keeps_alive_ = false;
  bool has_responded_ = false;
};

// Returns a server's context, which lasts as long as the process.
SSL_CTX* make_tls_context(const std::string& certificate_pem, const std::string& key_pem);

}  // namespace stockade::service
