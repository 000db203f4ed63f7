#pragma once

#include <functional>
#include <map>
#include <memory>

#include "gateway/http/head_rules.h"

struct nghttp2_session;

namespace stockade::gateway {

// An HTTP/2 connection, as either its client or its server. A stream takes more only as its bytes
// are passed on, so one that stalls holds up no other.
class Http2Session {
 public:
  struct Service {
    std::function<void(Leg&)> serve;  // Runs in a fiber of its own for each request.
    std::function<void(const Refusal&)> on_malformed;
  };

  // With no service, it is the client.
  explicit Http2Session(Stream& stream, Service service = {});
  Http2Session(const Http2Session&) = delete;
  Http2Session& operator=(const Http2Session&) = delete;
  ~Http2Session();

  // Moves frames until the connection ends, however it does.
  void run();

  bool takes_requests() const;
  // The session must outlive it.
  std::unique_ptr<Leg> open(bool is_secure);

 private:
  class StreamLeg;
  struct Served;
  struct Callbacks;

  bool exchange_frames();

  Stream& stream_;
  Service service_;
  nghttp2_session* session_ = nullptr;
  std::map<int32_t, StreamLeg*> legs_;
  std::map<int32_t, std::unique_ptr<Served>> served_;
  std::string outgoing_;
  Signal work_;
  bool is_over_ = false;
};

}  // namespace stockade::gateway
