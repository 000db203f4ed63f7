#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/http/writer.h"
#include "gateway/http/strict_parser.h"
#include "gateway/http/transaction.h"

namespace stockade::gateway {

// A Transaction on an HTTP/1 connection. `peer` is the role of the other side.
class Http1Transaction : public Transaction {
 public:
  enum class Peer : uint8_t { kClient, kServer };

  // `unread` belongs to the connection, and carries bytes read ahead to the next transaction.
  Http1Transaction(Stream& stream, std::string& unread, Peer peer)
      : stream_(stream), unread_(unread), peer_(peer) {}

  http::Head receive_head() override;
  std::string receive_body() override;
  http::Headers trailers() override { return parser_->trailers(); }
  void send_head(const http::Head& head) override;
  void send_body(std::string_view bytes) override;
  void send_end(const http::Headers& trailers) override;
  void await_hangup() override;
  std::pair<Stream*, std::string> take_over() override;

  bool has_sent_all() const { return has_sent_all_; }
  // Whether the connection can carry another transaction.
  bool leaves_it_open() const;

 private:
  bool read_more();

  Stream& stream_;
  std::string& unread_;
  Peer peer_;
  std::optional<StrictParser> parser_;
  bool asks_only_for_head_ = false;
  bool has_head_ = false;
  bool owes_continue_ = false;
  http::Framing framing_;
  bool has_sent_all_ = false;
};

}  // namespace stockade::gateway
