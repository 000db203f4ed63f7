#include "gateway/http/http1.h"

namespace stockade::gateway {
namespace {

std::string lines_of(const Headers& headers) {
  std::string lines;
  for (const auto& [name, value] : headers) lines += format("{}: {}\r\n", name, value);
  return lines;
}

}  // namespace

bool Http1Leg::read_more() {
  const std::string bytes = stream_.read();
  unread_ += bytes;
  if (bytes.empty()) parser_->take_end();
  return !bytes.empty();
}

Head Http1Leg::receive_head() {
  const auto is_interim = [&] {
    return parser_->head().status / 100 == 1 && parser_->head().status != 101;
  };
  do {
    parser_ = peer_ == Peer::kClient ? Parser::of_request() : Parser::of_reply(asks_only_for_head_);
    for (parser_->take_head(unread_); !parser_->has_head(); parser_->take_head(unread_))
      read_more();
  } while (is_interim());
  has_head_ = true;
  owes_continue_ = peer_ == Peer::kClient && parser_->expects_continue() && !parser_->is_whole();
  return parser_->head();
}

std::string Http1Leg::receive_body() {
  if (std::exchange(owes_continue_, false)) stream_.write("HTTP/1.1 100 Continue\r\n\r\n");
  for (;;) {
    std::string bytes = parser_->take_body(unread_);
    if (!bytes.empty() || parser_->is_whole() || !read_more()) return bytes;
  }
}

void Http1Leg::send_head(const Head& head) {
  owes_continue_ = false;
  std::string text;
  const bool is_unsized = head.has_body && !head.length;
  if (peer_ == Peer::kServer) {
    asks_only_for_head_ = head.method == "HEAD";
    sends_chunks_ = is_unsized;
    text = format("{} {} HTTP/1.1\r\nHost: {}\r\n", head.method, head.target, head.authority);
  } else {
    sends_chunks_ = is_unsized && has_head_ && parser_->knows_chunks();
    must_close_ = !has_head_ || !parser_->keeps_alive() || !parser_->knows_chunks() ||
                  (head.status >= 400 && !parser_->is_whole());
    text = format("HTTP/1.1 {} {}\r\n", head.status, head.reason);
  }
  text += lines_of(head.headers);
  if (head.length) text += format("Content-Length: {}\r\n", *head.length);
  if (sends_chunks_) text += "Transfer-Encoding: chunked\r\n";
  if (head.is_websocket) text += "Connection: Upgrade\r\nUpgrade: websocket\r\n";
  if (must_close_ && !head.is_websocket) text += "Connection: close\r\n";
  stream_.write(text + "\r\n");
  has_sent_all_ = !head.has_body;
}

void Http1Leg::send_body(std::string_view bytes) {
  if (bytes.empty()) return;
  sends_chunks_ ? stream_.write(format("{:x}\r\n{}\r\n", bytes.size(), bytes))
                : stream_.write(bytes);
}

void Http1Leg::send_end(const Headers& trailers) {
  if (sends_chunks_) stream_.write(format("0\r\n{}\r\n", lines_of(trailers)));
  has_sent_all_ = true;
}

std::pair<Stream*, std::string> Http1Leg::take_over() {
  must_close_ = true;
  has_sent_all_ = false;
  return {&stream_, std::exchange(unread_, {})};
}

bool Http1Leg::leaves_it_open() const {
  return has_head_ && has_sent_all_ && !must_close_ && parser_->is_whole() &&
         parser_->keeps_alive();
}

}  // namespace stockade::gateway
