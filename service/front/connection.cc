#include "service/front/connection.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>

#include "base/http/writer.h"
#include "base/os/wait.h"
#include "base/text.h"
#include "service/front/rejection.h"

namespace stockade::service {
namespace {

using namespace std::chrono_literals;

constexpr size_t kLongestHead = 16 << 10;
constexpr auto kIdleTime = 60s;
constexpr auto kHeadTime = 5s;
constexpr auto kWriteTime = 30s;
constexpr auto kBodyTime = 5s;  // And a second for each 100 KB that comes.

void check_tls_setup(bool succeeded, const char* what) {
  const char* reason = ERR_reason_error_string(ERR_get_error());
  if (!succeeded)
    throw Error(format("{}: {}", what, reason ? reason : "it cannot be used"),
                "give a PEM chain and its key, with no passphrase");
}

}  // namespace

Connection::Connection(int socket, SSL_CTX* tls) : socket_(socket), tls_(nullptr, SSL_free) {
  if (!tls) return;
  tls_.reset(SSL_new(tls));
  if (!tls_ || !SSL_set_fd(tls_.get(), socket)) throw Error("cannot start TLS");
  SSL_set_accept_state(tls_.get());
}

// Repeats a read or a write until it moves some bytes, and returns how many. Returns 0 if the
// connection has ended, and nothing if the deadline passes.
std::optional<size_t> Connection::transfer(short events, Clock::time_point deadline,
                                           const std::function<ssize_t()>& read_or_write) {
  for (;;) {
    const ssize_t count = read_or_write();
    if (count > 0) return count;
    if (tls_) {
      const int need = SSL_get_error(tls_.get(), static_cast<int>(count));
      if (need != SSL_ERROR_WANT_READ && need != SSL_ERROR_WANT_WRITE) return 0;
      events = need == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT;
    } else if (count == 0 || errno != EAGAIN) {
      return 0;
    }
    if (!wait_until_ready(socket_, events, deadline)) return std::nullopt;
  }
}

std::optional<size_t> Connection::read_more(Clock::time_point deadline) {
  std::array<char, 16384> chunk;
  const auto count = transfer(POLLIN, deadline, [&] {
    return tls_ ? SSL_read(tls_.get(), chunk.data(), chunk.size())
                : recv(socket_, chunk.data(), chunk.size(), 0);
  });
  unread_.append(chunk.data(), count.value_or(0));
  return count;
}

void Connection::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const size_t size = std::min<size_t>(bytes.size(), 1 << 16);
    const auto count = transfer(POLLOUT, Clock::now() + kWriteTime, [&] {
      return tls_ ? SSL_write(tls_.get(), bytes.data(), static_cast<int>(size))
                  : send(socket_, bytes.data(), size, MSG_NOSIGNAL);
    });
    if (count.value_or(0) == 0) throw Error("the client has gone, or does not read");
    bytes.remove_prefix(*count);
  }
}

// `step` gives the unread bytes to the parser, and returns true once it needs no more.
void Connection::parse_until(const std::function<bool()>& step, Clock::time_point deadline,
                             Clock::duration grace_per_byte) {
  const auto too_long = [&] {
    if (parser_->head().target.empty())
      return Rejection(400, "the URL is longer than 16KiB", "shorten it");
    return Rejection(431, "the headers are longer than 16KiB", "send fewer");
  };
  try {
    while (!step()) {
      // The parser leaves an unfinished line unread, however long it grows.
      if (unread_.size() > 2 * kLongestHead) throw too_long();
      const std::optional<size_t> count =
          Clock::now() < deadline ? read_more(deadline) : std::nullopt;
      if (!count) throw Rejection(408, "the request came too slowly", "send it whole, at once");
      if (*count == 0) throw Rejection(400, "the request was cut short", "send it whole, at once");
      deadline += grace_per_byte * static_cast<int64_t>(*count);
    }
  } catch (const http::ParseError& error) {
    if (error.is_head_too_large()) throw too_long();
    throw Rejection(400, format("the request is not HTTP/1.1: {}", error.what()), "correct it");
  }
}

std::optional<http::Head> Connection::read_head() {
  has_responded_ = keeps_alive_ = is_head_request_ = false;
  const Clock::duration patience = parser_ ? kIdleTime : kHeadTime;
  if (unread_.empty() && read_more(Clock::now() + patience).value_or(0) == 0) return std::nullopt;
  parser_ = http::Parser::for_request({.head = kLongestHead});
  const auto take_head = [&] {
    parser_->take_head(unread_);
    return parser_->has_head();
  };
  parse_until(take_head, Clock::now() + kHeadTime, {});
  const http::Head& head = parser_->head();
  if (head.has("transfer-encoding") && lower_case(head["transfer-encoding"]) != "chunked")
    throw Rejection(400, "the only Transfer-Encoding is chunked", "use that, or none");
  is_head_request_ = head.method == "HEAD";
  is_chunked_ = parser_->knows_chunks();
  keeps_alive_ = parser_->keeps_alive() && is_chunked_;
  return head;
}

std::string Connection::read_body(size_t limit) {
  const auto check_size = [&](uint64_t size) {
    if (size > limit)
      throw Rejection(ErrorKind::kTooLarge, format("the body is longer than {}MiB", limit >> 20),
                      "send less");
  };
  check_size(parser_->head().length.value_or(0));
  if (!parser_->is_whole() && lower_case(parser_->head().first("expect")) == "100-continue")
    write(http::kContinue);
  std::string body;
  const auto take_body = [&] {
    for (std::string part; !(part = parser_->take_body(unread_)).empty();) body += part;
    check_size(body.size());
    return parser_->is_whole();
  };
  parse_until(take_body, Clock::now() + kBodyTime, 10us);
  return body;
}

std::string Connection::response_head(unsigned status, const Headers& headers,
                                      std::optional<size_t> size) {
  has_responded_ = true;
  // An unread body would be taken for the next request.
  keeps_alive_ = keeps_alive_ && parser_->is_whole();
  http::Head head{.status = static_cast<int>(status), .length = size};
  head.reason = http::reason_phrase(head.status);
  for (const auto& [name, value] : headers) head.headers.push_back({name, value});
  return http::response_head(head, {.is_chunked = !size && is_chunked_, .closes = !keeps_alive_});
}

void Connection::respond(unsigned status, const Headers& headers, std::string_view body) {
  write(response_head(status, headers, body.size()).append(is_head_request_ ? "" : body));
}

void Connection::begin_response(unsigned status, const Headers& headers) {
  write(response_head(status, headers, std::nullopt));
}

void Connection::send_piece(std::string_view piece) {
  if (!is_chunked_) return write(piece);
  write(piece.empty() ? http::last_chunk() : http::chunk(piece));
}

bool Connection::finish_exchange() {
  if (keeps_alive_) return true;
  if (tls_) SSL_shutdown(tls_.get());
  shutdown(socket_, SHUT_WR);
  // Closing with bytes unread would reset the connection, and the client would lose the response.
  for (const auto deadline = Clock::now() + 2s;
       Clock::now() < deadline && read_more(deadline).value_or(0) > 0;)
    unread_.clear();
  return false;
}

SSL_CTX* make_tls_context(const std::string& certificate_pem, const std::string& key_pem) {
  const auto reader_of = [](const std::string& pem) {
    return std::unique_ptr<BIO, int (*)(BIO*)>(
        BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free);
  };
  const auto no_passphrase = [](char*, int, int, void*) { return 0; };
  SSL_CTX* context = SSL_CTX_new(TLS_server_method());
  check_tls_setup(context && SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION), "TLS");
  SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION);
  SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
  const auto chain = reader_of(certificate_pem);
  check_tls_setup(SSL_CTX_use_certificate(context, PEM_read_bio_X509(chain.get(), nullptr,
                                                                     no_passphrase, nullptr)) == 1,
                  "service.certificate");
  while (X509* issuer = PEM_read_bio_X509(chain.get(), nullptr, no_passphrase, nullptr))
    SSL_CTX_add0_chain_cert(context, issuer);
  ERR_clear_error();
  check_tls_setup(
      SSL_CTX_use_PrivateKey(context, PEM_read_bio_PrivateKey(reader_of(key_pem).get(), nullptr,
                                                              no_passphrase, nullptr)) == 1 &&
          SSL_CTX_check_private_key(context) == 1,
      "service.private_key");
  return context;
}

}  // namespace stockade::service
