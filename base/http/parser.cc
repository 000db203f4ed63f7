// The only file that includes Boost.Beast's parser, which is slow to compile.

#include "base/http/parser.h"

#include <boost/beast/http/basic_parser.hpp>
#include <utility>

#include "base/text.h"

namespace stockade::http {
namespace {

namespace beast = boost::beast::http;
using boost::beast::error_code;
using boost::beast::string_view;

template <bool IsRequest>
class BeastParser final : public Parser, private beast::basic_parser<IsRequest> {
  using Beast = beast::basic_parser<IsRequest>;

 public:
  BeastParser(Limits limits, bool is_bodiless) {
    Beast::header_limit(limits.head);
    Beast::body_limit(limits.body);
    Beast::skip(is_bodiless);
  }

  void take_head(std::string& unread) override {
    if (has_head()) return;
    put(unread);
    if (!has_head()) return;
    if (const boost::optional<uint64_t> length = Beast::content_length()) head_.length = *length;
    head_.has_body = !is_whole();
    head_.is_websocket =
        Beast::upgrade() && lower_case(head_.first("Upgrade")) == "websocket" && !head_.has_body;
  }

  std::string take_body(std::string& unread) override {
    while (!is_whole() && put(unread)) {
    }
    return std::exchange(body_, {});
  }

  bool take_end() override {
    error_code error;
    if (has_head() && !is_whole()) Beast::put_eof(error);
    return is_whole() && !error;
  }

  bool has_begun() const override { return Beast::got_some(); }
  bool has_head() const override { return Beast::is_header_done(); }
  bool is_whole() const override { return Beast::is_done(); }
  size_t fields_size() const override { return fields_size_; }
  const Head& head() const override { return head_; }
  const Headers& trailers() const override { return trailers_; }
  bool keeps_alive() const override { return Beast::keep_alive(); }
  bool knows_chunks() const override { return version_ > 10; }

 private:
  // Returns false if no more can be parsed until more bytes arrive.
  bool put(std::string& unread) {
    if (unread.empty()) return false;
    error_code error;
    const size_t used = Beast::put(boost::asio::buffer(unread), error);
    unread.erase(0, used);
    if (error && error != beast::error::need_more)
      throw ParseError(error.message(), error == beast::error::header_limit);
    return !error && used > 0;
  }

  void on_request_impl(beast::verb, string_view method, string_view target, int version,
                       error_code&) override {
    head_.method = method;
    head_.target = target;
    version_ = version;
  }
  void on_response_impl(int status, string_view reason, int version, error_code&) override {
    head_.status = status;
    head_.reason = reason;
    version_ = version;
  }
  void on_field_impl(beast::field, string_view name, string_view value, error_code&) override {
    fields_size_ += name.size() + value.size() + 4;
    Headers& fields = is_past_head_ ? trailers_ : head_.headers;
    fields.push_back({std::string(name), std::string(value)});
  }
  void on_header_impl(error_code&) override { is_past_head_ = true; }
  void on_body_init_impl(const boost::optional<uint64_t>&, error_code&) override {}
  size_t on_body_impl(string_view bytes, error_code&) override {
    body_.append(bytes.data(), bytes.size());
    return bytes.size();
  }
  void on_chunk_header_impl(uint64_t, string_view, error_code&) override {}
  size_t on_chunk_body_impl(uint64_t, string_view bytes, error_code& error) override {
    return on_body_impl(bytes, error);
  }
  void on_finish_impl(error_code&) override {}

  Head head_;
  Headers trailers_;
  std::string body_;
  size_t fields_size_ = 0;
  int version_ = 11;
  bool is_past_head_ = false;
};

}  // namespace

std::unique_ptr<Parser> Parser::for_request(Limits limits) {
  return std::make_unique<BeastParser<true>>(limits, false);
}

std::unique_ptr<Parser> Parser::for_response(Limits limits, bool is_bodiless) {
  return std::make_unique<BeastParser<false>>(limits, is_bodiless);
}

}  // namespace stockade::http
