#include "runtime/http_client.h"

#include <netdb.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <memory>

#include "base/error.h"
#include "base/http/parser.h"
#include "base/http/writer.h"
#include "base/os/sockets.h"
#include "base/os/wait.h"
#include "base/text.h"
#include "base/url.h"

namespace stockade::runtime {
namespace {

using Clock = std::chrono::steady_clock;

constexpr http::Parser::Limits kReplyLimits{.head = 64 << 10, .body = 32 << 20};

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

// A TCP connection, in TLS for an https URL. Every wait throws ETIMEDOUT at the deadline.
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
    const bool is_unreachable = error == ECONNREFUSED || error == ENETUNREACH;
    if (error != 0)
      throw Error::from_errno(is_unreachable ? ECONNREFUSED : error, "connect")
          .with_cure(is_unreachable ? format("grant it, with --allow {}:{}", url.host, url.port)
                                    : "");
    const int on = 1;
    check(setsockopt(socket_.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on),
          "set a socket's option");
    if (url.is_secure) handshake(url.host);
  }

  void write(std::string_view bytes) {
    while (!bytes.empty()) {
      const size_t size =
          tls_ ? complete_tls_call([&] {
            return SSL_write(tls_.get(), bytes.data(), static_cast<int>(bytes.size()));
          })
               : complete_call(POLLOUT, [&] {
                   return send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
                 });
      if (size == 0) throw Error::from_errno(EPIPE, "send the request");
      bytes.remove_prefix(size);
    }
  }

  // Returns "" once the server has closed. The bytes last until the next read.
  std::string_view read() {
    // A server that never pauses would otherwise never meet the deadline.
    if (Clock::now() >= deadline_) throw timed_out();
    const size_t size = tls_ ? complete_tls_call([&] {
      return SSL_read(tls_.get(), chunk_.data(), static_cast<int>(chunk_.size()));
    })
                             : complete_call(POLLIN, [&] {
                                 return recv(socket_.get(), chunk_.data(), chunk_.size(), 0);
                               });
    return {chunk_.data(), size};
  }

 private:
  void handshake(const std::string& host) {
    tls_.reset(SSL_new(tls_context()));
    if (!tls_ || !SSL_set_fd(tls_.get(), socket_.get()) || !SSL_set1_host(tls_.get(), host.c_str()))
      throw Error("cannot start TLS");
    if (!Address::parse(host)) SSL_set_tlsext_host_name(tls_.get(), host.c_str());
    if (complete_tls_call([&] { return SSL_connect(tls_.get()); }) == 0)
      throw Error("the connection closed during the TLS handshake");
  }

  void await(short event) const {
    if (!wait_until_ready(socket_.get(), event, deadline_)) throw timed_out();
  }

  static Error timed_out() { return Error::from_errno(ETIMEDOUT, "get a reply"); }

  // Repeats a system call until it stops failing with EAGAIN.
  size_t complete_call(short event, const std::function<ssize_t()>& call) const {
    for (;; await(event)) {
      if (const ssize_t size = call(); size >= 0 || errno != EAGAIN)
        return check(size, "go on with the connection");
    }
  }

  // Repeats a call of OpenSSL's until it stops asking to wait. Returns 0 if the peer has closed.
  size_t complete_tls_call(const std::function<int()>& call) const {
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

std::string request_text(const HttpRequest& request, const Url& url) {
  http::Head head{.method = request.deletes        ? "DELETE"
                            : request.body.empty() ? "GET"
                                                   : "POST",
                  .authority = url.authority(),
                  .target = (url.target.starts_with('/') ? "" : "/") + url.target,
                  .headers = {{"User-Agent", "stockade-agent/" STOCKADE_VERSION}}};
  if (!request.body.empty()) {
    head.set("Content-Type", "application/json");
    head.length = request.body.size();
  }
  for (const auto& [name, value] : request.headers) {
    if (printable(value) != value)
      throw Error(format("the header {} would hold a control character", name));
    head.set(name, value);
  }
  return http::request_head(head, {.closes = true}) + request.body;
}

}  // namespace

http::Head fetch(const HttpRequest& request, const TakeBody& take) {
  const Url url = Url::parse(request.url);
  Connection connection(url, Clock::now() + request.timeout);
  connection.write(request_text(request, url));
  const std::unique_ptr<http::Parser> parser = http::Parser::for_response(kReplyLimits);
  try {
    for (std::string unread; !parser->is_whole();) {
      const std::string_view bytes = connection.read();
      if (bytes.empty() && !parser->take_end())
        throw Error("the reply was cut short", "", ECONNRESET);
      parser->take_head(unread.append(bytes));
      const std::string body = parser->has_head() ? parser->take_body(unread) : "";
      if (!body.empty() && !take(parser->head(), body)) break;
    }
  } catch (const http::ParseError& error) {
    throw Error(format("the reply is not HTTP: {}", error.what()));
  }
  return parser->head();
}

}  // namespace stockade::runtime
