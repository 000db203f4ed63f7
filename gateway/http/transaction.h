#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "base/http/message.h"
#include "gateway/io/stream.h"

namespace stockade::gateway {

// One request and its reply with one peer, in HTTP/1 or HTTP/2. The gateway has one with the task
// and one with the server, and copies between them. One fiber may receive while another sends.
//
// A head has no hop-by-hop headers, so the task's framing never reaches the server: each side's
// is parsed, dropped, and written anew.
class Transaction {
 public:
  Transaction() = default;
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;
  // Unless both messages are complete, the peer sees a broken stream and never a short message.
  virtual ~Transaction() = default;

  // These throw a Refusal for a malformed message, and an Error for a broken connection.
  virtual http::Head receive_head() = 0;   // Skips interim (1xx) replies other than 101.
  virtual std::string receive_body() = 0;  // Returns the next part, or "" at the end.
  virtual http::Headers trailers() = 0;

  virtual void send_head(const http::Head& head) = 0;
  virtual void send_body(std::string_view bytes) = 0;
  virtual void send_end(const http::Headers& trailers) = 0;

  // For a client whose request has been read. Throws once the client has gone, and returns if that
  // can no longer be told.
  virtual void await_hangup() = 0;

  // After an upgrade, returns the connection and the bytes already read from it.
  virtual std::pair<Stream*, std::string> take_over() { throw Error("HTTP/2 has no upgrades"); }
};

}  // namespace stockade::gateway
