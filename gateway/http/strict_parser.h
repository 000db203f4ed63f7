#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/http/parser.h"
#include "gateway/refusal.h"

namespace stockade::gateway {

// Parses one HTTP/1 message for forwarding. It is http::Parser, whose header explains `unread`,
// with a proxy's rules added: whatever two programs could frame or route differently is refused.
// A malformed message throws a Refusal, with status 400 for a request and 502 for a reply.
class StrictParser {
 public:
  static StrictParser for_request() { return {true, false}; }
  static StrictParser for_reply(bool is_bodiless) { return {false, is_bodiless}; }

  void take_head(std::string& unread);
  std::string take_body(std::string& unread);
  // Tells the parser that the peer has closed. Throws ECONNRESET if that cuts the message short.
  void take_end();

  bool has_head() const { return parser_->has_head(); }
  bool is_whole() const { return parser_->is_whole(); }
  bool keeps_alive() const { return parser_->keeps_alive(); }
  bool knows_chunks() const { return parser_->knows_chunks(); }
  bool expects_continue() const;
  // Has no hop-by-hop headers. A request's host is in `authority`, and never in `target`.
  const http::Head& head() const { return head_; }
  const http::Headers& trailers() const { return parser_->trailers(); }

 private:
  StrictParser(bool is_request, bool is_bodiless);

  Refusal malformed(std::string_view problem) const;
  Refusal refusal_for(const http::ParseError& error) const;
  bool has_too_many_fields() const;
  void check_length();
  void find_authority();

  bool is_request_;
  std::unique_ptr<http::Parser> parser_;
  http::Head head_;
  size_t head_size_ = 0;  // Trailers have a limit of their own, so this is not counted again.
};

}  // namespace stockade::gateway
