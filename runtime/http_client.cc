#include "runtime/http_client.h"

#include <netdb.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <unistd.h>

#include <boost/beast/http/buffer_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <memory>

#include "base/error.h"
#include "base/os/sockets.h"
#include "base/text.h"
#include "base/url.h"

namespace stockade::runtime {
namespace {

namespace http = boost::beast::http;
using Clock = std::chrono::steady_clock;

constexpr size_t kLargestReply = 32 << 20;

// The gateway gives every name an IPv4 address.
Address address_of(const std::string& host) {
  if (const std::optional<Address> address =
          Address::parse(host == "localhost" ? "127.0.0.1" : host))
    return *address;
  const addrinfo wanted{.ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(host.c_str(), nullptr, &wanted, &found) != 0)
    throw Error(format("{} does not resolve, most likely because the task is not granted it", host),
                "--allow " + shell_quoted(host), ECONNREFUSED);
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
  return SocketAddress::from_kernel(
             {reinterpret_cast<const char*>(found->ai_addr), found->ai_addrlen})
      .value()
      .address;
}

SSL_CTX* tls_context() {
  static SSL_CTX* const context = [] {
    OPENSSL_init_ssl(OPENSSL_INIT_NO_LOAD_CONFIG, nullptr);
    SSL_CTX* made = SSL_CTX_new(TLS_client_method());
    if (!made) throw Error("cannot start TLS");
    SSL_CTX_set_verify(made, SSL_VERIFY_PEER, nullptr);
    SSL_CTX_set_options(made, SSL_OP_IGNORE_UNEXPECTED_EOF);
    SSL_CTX_set_default_verify_paths(made);
    return made;
  }();
  return context;
}

class Connection {
 public:
  Connection(const Url& url, Clock::time_point deadline) : deadline_(deadline) {
    const Address address = address_of(url.host);
    socket_ = make_socket(address.is_v4(), SOCK_STREAM);
    int error = connect_to(socket_.get(), {address, url.port});
    if (error == EINPROGRESS) {
      await(POLLOUT);
      socklen_t size = sizeof error;
      check(getsockopt(socket_.get(), SOL_SOCKET, SO_ERROR, &error, &size), "connect");
    }
    const bool is_unheard = error == ECONNREFUSED || error == ENETUNREACH;
    if (error != 0)
      throw Error::from_errno(is_unheard ? ECONNREFUSED : error, "connect")
          .with_cure(is_unheard ? format("grant it, with --allow {}:{}", url.host, url.port) : "");
    const int on = 1;
    check(setsockopt(socket_.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on),
          "set a socket's option");
    if (url.is_secure) shake_hands(url.host);
  }

  void write(std::string_view bytes) {
    while (!bytes.empty()) {
      const size_t size =
          tls_ ? step([&] {
            return SSL_write(tls_.get(), bytes.data(), static_cast<int>(bytes.size()));
          })
               : plainly(POLLOUT, [&] {
                   return send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
                 });
      if (size == 0) throw Error::from_errno(EPIPE, "send the request");
      bytes.remove_prefix(size);
    }
  }

  // Empty at the end.
  std::string_view read() {
    await_nothing_past_deadline();
    const size_t size =
        tls_
            ? step([&] {
                return SSL_read(tls_.get(), chunk_.data(), static_cast<int>(chunk_.size()));
              })
            : plainly(POLLIN, [&] { return recv(socket_.get(), chunk_.data(), chunk_.size(), 0); });
    return {chunk_.data(), size};
  }

 private:
  void shake_hands(const std::string& host) {
    tls_.reset(SSL_new(tls_context()));
    if (!tls_ || !SSL_set_fd(tls_.get(), socket_.get()) || !SSL_set1_host(tls_.get(), host.c_str()))
      throw Error("cannot start TLS");
    if (!Address::parse(host)) SSL_set_tlsext_host_name(tls_.get(), host.c_str());
    if (step([&] { return SSL_connect(tls_.get()); }) == 0)
      throw Error("the connection closed during the TLS handshake");
  }

  void await_nothing_past_deadline() const {
    if (Clock::now() >= deadline_) throw Error::from_errno(ETIMEDOUT, "get a reply");
  }

  void await(short event) const {
    const auto left =
        std::chrono::ceil<std::chrono::milliseconds>(deadline_ - Clock::now()).count();
    pollfd ready{socket_.get(), event, 0};
    check(retry([&] {
            return poll(&ready, 1, static_cast<int>(std::clamp<int64_t>(left, 0, INT32_MAX)));
          }),
          "wait for a reply");
    await_nothing_past_deadline();
  }

  size_t plainly(short event, const std::function<ssize_t()>& call) const {
    for (;; await(event)) {
      if (const ssize_t size = call(); size >= 0 || errno != EAGAIN)
        return check(size, "go on with the connection");
    }
  }

  size_t step(const std::function<int()>& call) const {
    for (;;) {
      const int result = call();
      const int error = SSL_get_error(tls_.get(), result);
      if (error == SSL_ERROR_NONE || error == SSL_ERROR_ZERO_RETURN) return std::max(result, 0);
      if (error == SSL_ERROR_SYSCALL) throw Error::from_errno(ECONNRESET, "go on with TLS");
      if (error != SSL_ERROR_WANT_READ && error != SSL_ERROR_WANT_WRITE) {
        const char* reason = ERR_reason_error_string(ERR_get_error());
        ERR_clear_error();
        throw Error(format("TLS: {}", reason ? reason : "it failed"));
      }
      await(error == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT);
    }
  }

  Clock::time_point deadline_;
  Fd socket_;
  std::unique_ptr<SSL, void (*)(SSL*)> tls_{nullptr, SSL_free};
  std::array<char, 16384> chunk_;
};

std::string head_of(const HttpRequest& request, const Url& url) {
  std::string head = format(
      "{} {}{} HTTP/1.1\r\nHost: {}\r\nConnection: close\r\nUser-Agent: "
      "stockade-agent/" STOCKADE_VERSION "\r\n",
      request.body.empty() ? "GET" : "POST", url.target.starts_with('/') ? "" : "/", url.target,
      url.authority());
  if (!request.body.empty())
    head += format("Content-Type: application/json\r\nContent-Length: {}\r\n", request.body.size());
  for (const auto& [name, value] : request.headers) {
    if (printable(value) != value)
      throw Error(format("the header {} would hold a control character", name));
    head += format("{}: {}\r\n", name, value);
  }
  return head + "\r\n";
}

class ReplyReader {
 public:
  explicit ReplyReader(const TakeBody& take) : take_(take) {
    parser_.body_limit(kLargestReply);
    parser_.header_limit(64 << 10);
  }

  const HttpHead& head() const { return head_; }

  // False once nothing more is wanted.
  bool add(std::string_view bytes) {
    boost::system::error_code error;
    if (bytes.empty() && parser_.got_some()) parser_.put_eof(error);
    if (bytes.empty() && !parser_.is_done()) throw Error("the reply was cut short", "", ECONNRESET);
    for (unread_ += bytes; !unread_.empty() && !parser_.is_done();) {
      parser_.get().body() = {piece_.data(), piece_.size()};
      unread_.erase(0, parser_.put(boost::asio::buffer(unread_), error));
      if (error && error != http::error::need_buffer && error != http::error::need_more)
        throw Error("the reply is not HTTP: " + error.message());
      if (parser_.is_header_done() && head_.status == 0) take_head();
      const size_t size = piece_.size() - parser_.get().body().size;
      if (size > 0 && !take_(head_, {piece_.data(), size})) return false;
      if (error == http::error::need_more) break;
    }
    return !parser_.is_done();
  }

 private:
  void take_head() {
    head_.status = parser_.get().result_int();
    for (const auto& field : parser_.get())
      head_.headers[lower_case(std::string(field.name_string()))] = std::string(field.value());
  }

  const TakeBody& take_;
  http::response_parser<http::buffer_body> parser_;
  HttpHead head_;
  std::string unread_;
  std::array<char, 16384> piece_;
};

}  // namespace

std::string HttpHead::operator[](const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

bool HttpHead::is_event_stream() const {
  return lower_case((*this)["content-type"]).starts_with("text/event-stream");
}

HttpHead fetch(const HttpRequest& request, const TakeBody& take) {
  const Url url = Url::parse(request.url);
  Connection connection(url, Clock::now() + request.patience);
  connection.write(head_of(request, url) + request.body);
  ReplyReader reader(take);
  while (reader.add(connection.read())) {
  }
  return reader.head();
}

}  // namespace stockade::runtime
