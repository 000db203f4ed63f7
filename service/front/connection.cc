#include "service/front/connection.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/socket.h>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <sstream>
#include "base/text.h"

namespace stockade::service {
namespace {

namespace http = boost::beast::http;
using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr size_t kLongestHead = 16 << 10;
constexpr auto kIdleTime = 60s;
constexpr auto kHeadTime = 5s;
constexpr auto kWriteTime = 30s;
constexpr auto kBodyTime = 5s;  // And a second for each 100 KB that comes.

void must(bool succeeded, const char* what) {
  const char* reason = ERR_reason_error_string(ERR_get_error());
  if (!succeeded)
    throw Error(format("{}: {}", what, reason ? reason : "it cannot be used"),
                "give a PEM chain and its key, with no passphrase");
}

}  // namespace

struct Connection::State {
  int socket;
  std::unique_ptr<SSL, void (*)(SSL*)> tls{nullptr, SSL_free};
  std::optional<http::request_parser<http::string_body>> parser;
  std::string unread;
  bool is_first = true;
  bool is_head_request = false;
  bool is_chunked = false;
  bool keeps_alive = false;
  bool has_responded = false;

  // Repeats a read or a write until it moves bytes. 0 at the end; empty when time is up.
  template <typename Move>
  std::optional<size_t> attempt(short usual, Clock::time_point deadline, Move move) {
    for (;;) {
      const auto count = move();
      if (count > 0) return count;
      const int need = tls ? SSL_get_error(tls.get(), static_cast<int>(count)) : 0;
      if (tls ? need != SSL_ERROR_WANT_READ && need != SSL_ERROR_WANT_WRITE
              : count == 0 || errno != EAGAIN)
        return 0;
      pollfd ready{
          socket, !tls ? usual : static_cast<short>(need == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT),
          0};
      const auto left =
          std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
      if (left <= 0 || poll(&ready, 1, static_cast<int>(left)) == 0) return std::nullopt;
    }
  }

  std::optional<size_t> read_more(Clock::time_point deadline) {
    std::array<char, 16384> chunk;
    const auto count = attempt(POLLIN, deadline, [&] {
      return tls ? SSL_read(tls.get(), chunk.data(), chunk.size())
                 : recv(socket, chunk.data(), chunk.size(), 0);
    });
    unread.append(chunk.data(), count.value_or(0));
    return count;
  }

  void write(std::string_view bytes) {
    while (!bytes.empty()) {
      const size_t size = std::min<size_t>(bytes.size(), 1 << 16);
      const auto count = attempt(POLLOUT, Clock::now() + kWriteTime, [&] {
        return tls ? SSL_write(tls.get(), bytes.data(), static_cast<int>(size))
                   : send(socket, bytes.data(), size, MSG_NOSIGNAL);
      });
      if (count.value_or(0) == 0) throw Error("the client has gone, or does not read");
      bytes.remove_prefix(*count);
    }
  }

  // Until `is_done`. Each byte moves the deadline on by `grace`.
  void parse(const std::function<bool()>& is_done, Clock::time_point deadline,
             Clock::duration grace) {
    while (!is_done()) {
      boost::system::error_code error = http::error::need_more;
      if (!unread.empty()) unread.erase(0, parser->put(boost::asio::buffer(unread), error));
      if (error == http::error::header_limit ||
          (error == http::error::need_more && unread.size() > 2 * kLongestHead))
        throw !parser->get().target().empty()
            ? protocol::Rejection(431, "the headers are longer than 16KiB", "send fewer")
            : protocol::Rejection(400, "the URL is longer than 16KiB", "shorten it");
      if (error && error != http::error::need_more)
        throw protocol::Rejection(400, "the request is not HTTP/1.1: " + error.message(),
                                  "correct it");
      if (!error) continue;
      const std::optional<size_t> count =
          Clock::now() < deadline ? read_more(deadline) : std::nullopt;
      if (count.value_or(0) == 0)
        throw protocol::Rejection(
            count ? 400 : 408, count ? "the request was cut short" : "the request came too slowly",
            "send it whole, at once");
      deadline += grace * static_cast<int64_t>(*count);
    }
  }

  std::string head_of(unsigned status, const Headers& headers, std::optional<size_t> size) {
    has_responded = true;
    keeps_alive = keeps_alive && parser && parser->is_done() && (size || is_chunked);
    http::response<http::empty_body> response(static_cast<http::status>(status), 11);
    for (const auto& [name, value] : headers) response.set(name, value);
    size ? response.content_length(*size) : response.chunked(is_chunked);
    response.keep_alive(keeps_alive);
    std::ostringstream text;
    text << response.base();
    return text.str();
  }
};

std::string Connection::Head::operator[](const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

Connection::Connection(int socket, void* tls) : state_(std::make_unique<State>()) {
  state_->socket = socket;
  if (!tls) return;
  state_->tls.reset(SSL_new(static_cast<SSL_CTX*>(tls)));
  if (!state_->tls || !SSL_set_fd(state_->tls.get(), socket)) throw Error("cannot start TLS");
  SSL_set_accept_state(state_->tls.get());
}

Connection::~Connection() = default;

int Connection::fd() const {
  return state_->socket;
}

std::optional<Connection::Head> Connection::read_head() {
  State& state = *state_;
  state.has_responded = state.keeps_alive = state.is_head_request = false;
  const Clock::duration patience = std::exchange(state.is_first, false) ? kHeadTime : kIdleTime;
  if (state.unread.empty() && state.read_more(Clock::now() + patience).value_or(0) == 0)
    return std::nullopt;
  auto& parser = state.parser.emplace();
  parser.header_limit(kLongestHead);
  parser.body_limit(UINT64_MAX);
  state.parse([&] { return parser.is_header_done(); }, Clock::now() + kHeadTime, {});

  Head head{std::string(parser.get().method_string()), std::string(parser.get().target())};
  for (const auto& field : parser.get()) {
    const auto [entry, is_new] = head.headers.emplace(lower_case(std::string(field.name_string())),
                                                      std::string(field.value()));
    if (!is_new) entry->second += ", " + std::string(field.value());
  }
  if (head.headers.contains("transfer-encoding") &&
      lower_case(head["transfer-encoding"]) != "chunked")
    throw protocol::Rejection(400, "the only Transfer-Encoding is chunked", "use that, or none");
  state.is_head_request = head.method == "HEAD";
  state.is_chunked = parser.get().version() >= 11;
  state.keeps_alive = parser.keep_alive() && state.is_chunked;
  return head;
}

std::string Connection::read_body(size_t limit) {
  auto& parser = state_->parser.value();
  const auto check_size = [&](uint64_t size) {
    if (size > limit)
      throw protocol::Rejection(413, format("the body is longer than {}MiB", limit >> 20),
                                "send less");
  };
  check_size(parser.content_length().value_or(0));
  if (!parser.is_done() && lower_case(std::string(parser.get()["expect"])) == "100-continue")
    state_->write("HTTP/1.1 100 Continue\r\n\r\n");
  state_->parse(
      [&] {
        check_size(parser.get().body().size());
        return parser.is_done();
      },
      Clock::now() + kBodyTime, 10us);
  return std::move(parser.get().body());
}

void Connection::respond(unsigned status, const Headers& headers, std::string_view body) {
  state_->write(
      state_->head_of(status, headers, body.size()).append(state_->is_head_request ? "" : body));
}

void Connection::begin_response(unsigned status, const Headers& headers) {
  state_->write(state_->head_of(status, headers, std::nullopt));
}

void Connection::send_piece(std::string_view piece) {
  state_->write(state_->is_chunked ? format("{:x}\r\n{}\r\n", piece.size(), piece)
                                   : std::string(piece));
}

bool Connection::has_responded() const {
  return state_->has_responded;
}

// Closing on unread bytes would reset the connection, and lose the response with it.
bool Connection::carries_on() {
  if (state_->keeps_alive) return true;
  if (state_->tls) SSL_shutdown(state_->tls.get());
  shutdown(fd(), SHUT_WR);
  for (const auto deadline = Clock::now() + 2s;
       Clock::now() < deadline && state_->read_more(deadline).value_or(0) > 0;)
    state_->unread.clear();
  return false;
}

void* make_tls_context(const std::string& certificate_pem, const std::string& key_pem) {
  const auto reader_of = [](const std::string& pem) {
    return std::unique_ptr<BIO, int (*)(BIO*)>(
        BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free);
  };
  const auto no_passphrase = [](char*, int, int, void*) { return 0; };
  SSL_CTX* context = SSL_CTX_new(TLS_server_method());
  must(context && SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION), "TLS");
  SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION);
  SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
  const auto chain = reader_of(certificate_pem);
  must(SSL_CTX_use_certificate(
           context, PEM_read_bio_X509(chain.get(), nullptr, no_passphrase, nullptr)) == 1,
       "service.certificate");
  while (X509* issuer = PEM_read_bio_X509(chain.get(), nullptr, no_passphrase, nullptr))
    SSL_CTX_add0_chain_cert(context, issuer);
  ERR_clear_error();
  must(SSL_CTX_use_PrivateKey(context, PEM_read_bio_PrivateKey(reader_of(key_pem).get(), nullptr,
                                                               no_passphrase, nullptr)) == 1 &&
           SSL_CTX_check_private_key(context) == 1,
       "service.private_key");
  return context;
}

}  // namespace stockade::service
