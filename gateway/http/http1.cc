#include "gateway/http/http1.h"

#include <utility>

namespace stockade::gateway {

bool Http1Transaction::read_more() {
  const std::string bytes = stream_.read();
  unread_ += bytes;
  if (bytes.empty()) parser_->take_end();
  return !bytes.empty();
}

http::Head Http1Transaction::receive_head() {
  const auto is_interim = [&] {
    return parser_->head().status / 100 == 1 && parser_->head().status != 101;
  };
  do {
    parser_ = peer_ == Peer::kClient ? StrictParser::for_request()
                                     : StrictParser::for_reply(asks_only_for_head_);
    for (parser_->take_head(unread_); !parser_->has_head(); parser_->take_head(unread_))
      read_more();
  } while (is_interim());
  has_head_ = true;
  owes_continue_ = peer_ == Peer::kClient && parser_->expects_continue() && !parser_->is_whole();
  return parser_->head();
}

std::string Http1Transaction::receive_body() {
  if (std::exchange(owes_continue_, false)) stream_.write(http::kContinue);
  for (;;) {
    std::string bytes = parser_->take_body(unread_);
    if (!bytes.empty() || parser_->is_whole() || !read_more()) return bytes;
  }
}

void Http1Transaction::send_head(const http::Head& head) {
  owes_continue_ = false;
  const bool is_unsized = head.has_body && !head.length;
  if (peer_ == Peer::kServer) {
    asks_only_for_head_ = head.method == "HEAD";
    framing_.is_chunked = is_unsized;
    stream_.write(http::request_head(head, framing_));
  } else {
    framing_.is_chunked = is_unsized && has_head_ && parser_->knows_chunks();
    // The unread body of a refused request would be taken for the next request.
    framing_.closes = !has_head_ || !parser_->keeps_alive() || !parser_->knows_chunks() ||
                      (head.status >= 400 && !parser_->is_whole());
    stream_.write(http::response_head(head, framing_));
  }
  has_sent_all_ = !head.has_body;
}

void Http1Transaction::send_body(std::string_view bytes) {
  if (framing_.is_chunked) {
    stream_.write(http::chunk(bytes));
  } else {
    stream_.write(bytes);
  }
}

void Http1Transaction::send_end(const http::Headers& trailers) {
  if (framing_.is_chunked) stream_.write(http::last_chunk(trailers));
  has_sent_all_ = true;
}

void Http1Transaction::await_hangup() {
  const std::string next_request = stream_.read();
  if (next_request.empty()) throw Error("the client has gone", {}, ECONNRESET);
  unread_ += next_request;
}

std::pair<Stream*, std::string> Http1Transaction::take_over() {
  framing_.closes = true;
  has_sent_all_ = false;
  return {&stream_, std::exchange(unread_, {})};
}

bool Http1Transaction::leaves_it_open() const {
  return has_head_ && has_sent_all_ && !framing_.closes && parser_->is_whole() &&
         parser_->keeps_alive();
}

}  // namespace stockade::gateway
