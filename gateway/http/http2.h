#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "gateway/http/transaction.h"
#include "gateway/io/fiber.h"
#include "gateway/refusal.h"

struct nghttp2_session;

namespace stockade::gateway {

// An HTTP/2 connection, as its client or its server. A stream's window opens only as its bytes are
// passed on, so a stalled stream fills no memory and holds up no other stream.
//
// This is not in base/http/, because only the gateway speaks HTTP/2 and links nghttp2.
class Http2Session {
 public:
  // What a connection does with its client's requests.
  struct Service {
    std::function<void(Transaction&)> serve;  // Runs in a fiber of its own for each request.
    std::function<void(const Refusal&)> on_malformed;
  };

  // With no `service`, the session is the client.
  explicit Http2Session(Stream& stream, Service service = {});
  Http2Session(const Http2Session&) = delete;
  Http2Session& operator=(const Http2Session&) = delete;
  ~Http2Session();

  // Exchanges frames until the connection closes or breaks, and then fails the open transactions.
  void run();

  bool takes_requests() const;
  // Starts a request, as the client. The session must outlive the transaction.
  std::unique_ptr<Transaction> open(bool is_secure);

 private:
  class StreamTransaction;
  struct Served;
  struct Callbacks;

  bool exchange_frames();

  Stream& stream_;
  Service service_;
  nghttp2_session* session_ = nullptr;
  std::map<int32_t, StreamTransaction*> transactions_;
  std::map<int32_t, std::unique_ptr<Served>> served_;
  std::string outgoing_;
  WaitQueue work_;
  bool is_over_ = false;
};

}  // namespace stockade::gateway
