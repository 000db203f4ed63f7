#include "gateway/http/strict_parser.h"

#include <algorithm>
#include <boost/beast/http/basic_parser.hpp>

#include "base/text.h"

namespace stockade::gateway {
namespace {

namespace http = boost::beast::http;
using boost::beast::error_code;
using boost::beast::string_view;

template <bool IsRequest>
class BeastParser final : public Parser, private http::basic_parser<IsRequest> {
  using Beast = http::basic_parser<IsRequest>;

 public:
  explicit BeastParser(bool is_bodiless) {
    Beast::header_limit(kLargestHead);
    Beast::body_limit(UINT64_MAX);
    Beast::skip(is_bodiless);
  }

  void take_head(std::string& bytes) override {
    if (!Beast::got_some()) bytes.erase(0, bytes.find_first_not_of("\r\n"));
    // Beast would wait for ever on lines that end without a carriage return.
    const size_t bare = bytes.find("\n\n");
    if (bare < bytes.find("\r\n\r\n")) throw malformed("a line ends without a carriage return");
    put(bytes);
    if (has_head()) settle_head();
  }

  std::string take_body(std::string& bytes) override {
    while (!is_whole() && put(bytes)) {
    }
    return std::exchange(body_, {});
  }

  void take_end() override {
    if (!has_head() || !Beast::need_eof())
      throw Error("the connection closed in the middle of a message", {}, ECONNRESET);
    error_code error;
    Beast::put_eof(error);
    if (error) throw Error("the connection closed in the middle of a message", {}, ECONNRESET);
  }

  bool has_head() const override { return Beast::is_header_done(); }
  bool is_whole() const override { return Beast::is_done(); }
  bool keeps_alive() const override { return Beast::keep_alive(); }
  bool knows_chunks() const override { return version_ > 10; }
  bool expects_continue() const override { return expects_continue_; }
  const Head& head() const override { return head_; }
  const Headers& trailers() const override { return trailers_; }

 private:
  static Refusal malformed(std::string_view problem) {
    return IsRequest ? Refusal(format("the request is not plain, well-formed HTTP: {}", problem),
                               "", Refusal::kMalformed)
                     : Refusal(format("the reply is not well-formed HTTP: {}", problem), "",
                               Refusal::kBadGateway);
  }

  // False if it needs more.
  bool put(std::string& bytes) {
    if (bytes.empty()) return false;
    error_code error;
    const size_t used = Beast::put(boost::asio::buffer(bytes), error);
    bytes.erase(0, used);
    if (error == http::error::header_limit || fields_size_ > kLargestHead ||
        (error == http::error::need_more && bytes.size() > kLargestHead))
      throw oversized_head();
    if (error && error != http::error::need_more) throw malformed(error.message());
    return !error && used > 0;
  }

  size_t count(std::string_view name) const {
    return std::ranges::count_if(head_.headers,
                                 [&](const Header& header) { return header.is(name); });
  }

  std::string value_of(std::string_view name) const {
    return head_.find(name) ? lower_case(*head_.find(name)) : "";
  }

  void settle_head() {
    const size_t codings = count("Transfer-Encoding");
    if (codings + count("Content-Length") > 1 ||
        (codings == 1 && (value_of("Transfer-Encoding") != "chunked" || !knows_chunks())))
      throw malformed("its length is ambiguous");
    if (head_.find("Content-Length")) {
      head_.length = parse_number<uint64_t>(*head_.find("Content-Length"));
      if (!head_.length) throw malformed("its length is ambiguous");
    }
    head_.has_body = !is_whole();
    head_.is_websocket = Beast::upgrade() && value_of("Upgrade") == "websocket" && !head_.has_body;
    expects_continue_ = value_of("Expect") == "100-continue" && knows_chunks();
    if constexpr (IsRequest) settle_authority();
    head_.drop_hop_by_hop();
    fields_size_ = 0;
  }

  void settle_authority() {
    if (count("Host") > 1 || (count("Host") == 0 && knows_chunks()))
      throw malformed("it needs exactly one Host");
    if (head_.find("Host")) head_.authority = *head_.find("Host");
    std::string& target = head_.target;
    const size_t slashes = target.starts_with('/') ? std::string::npos : target.find("://");
    if (slashes == std::string::npos) return;
    const size_t path = std::min(target.size(), target.find_first_of("/?", slashes + 3));
    const std::string named = target.substr(slashes + 3, path - slashes - 3);
    if (!head_.authority.empty() && lower_case(named) != lower_case(head_.authority))
      throw Refusal(policies::another_host(named));
    head_.authority = named;
    target = (target.substr(path, 1) == "/" ? "" : "/") + target.substr(path);
  }

  void on_request_impl(http::verb, string_view method, string_view target, int version,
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
  void on_field_impl(http::field, string_view name, string_view value, error_code&) override {
    fields_size_ += name.size() + value.size() + 4;
    (is_past_head_ ? trailers_ : head_.headers).push_back({std::string(name), std::string(value)});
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
  bool expects_continue_ = false;
};

}  // namespace

std::unique_ptr<Parser> Parser::of_request() {
  return std::make_unique<BeastParser<true>>(false);
}

std::unique_ptr<Parser> Parser::of_reply(bool is_bodiless) {
  return std::make_unique<BeastParser<false>>(is_bodiless);
}

}  // namespace stockade::gateway
