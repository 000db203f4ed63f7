#pragma once

#include <memory>

#include "gateway/http/strict_parser.h"

namespace stockade::gateway {

// One exchange on an HTTP/1 connection, as either its client or its server.
class Http1Leg : public Leg {
 public:
  enum class Peer : uint8_t { kClient, kServer };

  // `unread` carries what was read too early from one exchange to the next.
  Http1Leg(Stream& stream, std::string& unread, Peer peer)
      : stream_(stream), unread_(unread), peer_(peer) {}

  Head receive_head() override;
  std::string receive_body() override;
  Headers trailers() override { return parser_->trailers(); }
  void send_head(const Head& head) override;
  void send_body(std::string_view bytes) override;
  void send_end(const Headers& trailers) override;
  std::pair<Stream*, std::string> take_over() override;

  bool has_sent_all() const { return has_sent_all_; }
  // Whether the connection can carry another exchange.
  bool leaves_it_open() const;

 private:
  bool read_more();

  Stream& stream_;
  std::string& unread_;
  Peer peer_;
  std::unique_ptr<Parser> parser_;
  bool asks_only_for_head_ = false;
  bool has_head_ = false;
  bool owes_continue_ = false;
  bool sends_chunks_ = false;
  bool must_close_ = false;
  bool has_sent_all_ = false;
};

}  // namespace stockade::gateway
