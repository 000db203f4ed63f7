#include "gateway/tls/tls.h"

#include <openssl/x509v3.h>

#include <chrono>

#include "base/digest.h"
#include "base/error.h"
#include "gateway/io/fiber.h"
#include "gateway/refusal.h"
#include "gateway/tls/authority.h"
#include "gateway/tls/roots.h"

namespace stockade::gateway {
namespace {

using openssl::must;

constexpr std::string_view kBothProtocols = "\x02h2\x08http/1.1";
constexpr std::string_view kOnlyHttp1 = kBothProtocols.substr(3);

class TlsStream : public Stream {
 public:
  TlsStream(SSL_CTX* context, Socket& socket)
      : session_(must(SSL_new(context), "start TLS")), socket_(socket) {
    must(SSL_set_fd(session(), socket.fd()), "start TLS");
  }

  SSL* session() const { return session_.get(); }

  // Returns the reason if TLS itself failed. A broken connection throws.
  std::optional<std::string> handshake() {
    const Deadline deadline(std::chrono::seconds(30), "finish the TLS handshake");
    try {
      while (!step([&] { return SSL_do_handshake(session()); })) Fiber::suspend();
    } catch (const Error& error) {
      if (error.code() != EPROTO) throw;
      return error.what();
    }
    if (!SSL_is_init_finished(session()))
      throw Error("the connection closed during the TLS handshake");
    return std::nullopt;
  }

  bool is_http2() const {
    const unsigned char* name = nullptr;
    unsigned size = 0;
    SSL_get0_alpn_selected(session(), &name, &size);
    return std::string(name, name + size) == "h2";
  }

  void finish() override {
    SSL_shutdown(session());
    ERR_clear_error();
    socket_.finish();
  }

 private:
  // Returns the call's result, 0 if the peer has closed, or nothing if the fiber must wait.
  template <typename Call>
  std::optional<size_t> step(Call call) {
    errno = 0;
    const int result = call();
    switch (SSL_get_error(session(), result)) {
      case SSL_ERROR_NONE:
        return result;
      case SSL_ERROR_ZERO_RETURN:
        return 0;
      case SSL_ERROR_WANT_READ:
        socket_.readiness().wake_when_readable();
        return std::nullopt;
      case SSL_ERROR_WANT_WRITE:
        socket_.readiness().wake_when_writable();
        return std::nullopt;
      case SSL_ERROR_SYSCALL:
        ERR_clear_error();
        throw Error::from_errno(errno == 0 ? ECONNRESET : errno, "go on with TLS");
      default:
        throw Error("TLS: " + openssl::last_reason(), {}, EPROTO);
    }
  }

  std::optional<size_t> read_into(std::span<char> room) override {
    return step([&] { return SSL_read(session(), room.data(), static_cast<int>(room.size())); });
  }

  size_t write_some(std::string_view bytes) override {
    const std::optional<size_t> size =
        step([&] { return SSL_write(session(), bytes.data(), static_cast<int>(bytes.size())); });
    if (size == 0) throw Error::from_errno(EPIPE, "write");
    return size.value_or(0);
  }

  openssl::Session session_;
  Socket& socket_;
};

openssl::Context make_context() {
  openssl::Context context(must(SSL_CTX_new(TLS_method()), "start TLS"));
  must(SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION), "start TLS");
  // Many peers close without saying so; HTTP's own framing shows what was cut short.
  SSL_CTX_set_options(context.get(),
                      SSL_OP_IGNORE_UNEXPECTED_EOF | SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
  SSL_CTX_set_mode(context.get(), SSL_MODE_ENABLE_PARTIAL_WRITE |
                                      SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                                      SSL_MODE_RELEASE_BUFFERS);
  SSL_CTX_set_session_cache_mode(context.get(), SSL_SESS_CACHE_OFF);
  SSL_CTX_set_num_tickets(context.get(), 0);
  return context;
}

int choose_protocol(SSL*, const unsigned char** chosen, unsigned char* size,
                    const unsigned char* offered, unsigned offered_size, void*) {
  const int outcome = SSL_select_next_proto(const_cast<unsigned char**>(chosen), size,
                                            unsigned_data(kBothProtocols), kBothProtocols.size(),
                                            offered, offered_size);
  return outcome == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_NOACK;
}

// The server_name extension is a list of one entry: two sizes, a type, and the name.
int note_hello(SSL* session, int*, void*) {
  constexpr size_t kLead = 5;
  Tls::Hello& hello = *static_cast<Tls::Hello*>(SSL_get_app_data(session));
  const unsigned char* list = nullptr;
  size_t size = 0;
  hello.state = Tls::Hello::State::kWhole;
  if (SSL_client_hello_get0_ext(session, TLSEXT_TYPE_server_name, &list, &size) == 1) {
    if (size <= kLead) hello.state = Tls::Hello::State::kMalformed;
    if (size > kLead) hello.server_name.assign(list + kLead, list + size);
  }
  return SSL_CLIENT_HELLO_RETRY;
}

}  // namespace

struct Tls::State {
  std::string roots;
  std::unique_ptr<Authority> authority;
  openssl::Context server;
  openssl::Context client;
  openssl::Context listener;
};

// OpenSSL's configuration file is not read: it could load code, and seccomp would refuse it later.
Tls::Tls(std::string roots) : state_(new State{std::move(roots)}) {
  must(OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT, nullptr),
       "start OpenSSL");
}

Tls::~Tls() = default;

std::string Tls::authority_pem() {
  if (!state_->authority) state_->authority = std::make_unique<Authority>();
  return state_->authority->certificate_pem();
}

Tls::Session Tls::accept(Socket& socket, const std::string& host) {
  if (!state_->authority) throw Refusal("the provider's base_url is plain HTTP", "use http://");
  if (!state_->server) {
    state_->server = make_context();
    SSL_CTX_set_alpn_select_cb(state_->server.get(), choose_protocol, nullptr);
  }
  auto stream = std::make_unique<TlsStream>(state_->server.get(), socket);
  state_->authority->present_certificate(stream->session(), host);
  SSL_set_accept_state(stream->session());
  const std::optional<std::string> failure = stream->handshake();
  const char* name = SSL_get_servername(stream->session(), TLSEXT_NAMETYPE_host_name);
  if (name && policies::normal_host(name) != host) throw Refusal(policies::another_host(name));
  if (failure) {
    throw Refusal(format("the host is inspected, and the client's handshake failed ({})", *failure),
                  "have the client trust the roots in $SSL_CERT_FILE");
  }
  const bool is_http2 = stream->is_http2();
  return {std::move(stream), is_http2};
}

Tls::Session Tls::connect(Socket& socket, const std::string& host, bool offers_http2) {
  if (!state_->client) {
    openssl::Context context = make_context();
    SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER, nullptr);
    for (const std::string& der : certificates_in(state_->roots)) {
      const unsigned char* bytes = unsigned_data(der);
      const openssl::Certificate root(d2i_X509(nullptr, &bytes, static_cast<long>(der.size())));
      if (root) X509_STORE_add_cert(SSL_CTX_get_cert_store(context.get()), root.get());
    }
    ERR_clear_error();
    state_->client = std::move(context);
  }
  auto stream = std::make_unique<TlsStream>(state_->client.get(), socket);
  SSL* const session = stream->session();
  const std::string_view protocols = offers_http2 ? kBothProtocols : kOnlyHttp1;
  must(SSL_set_alpn_protos(session, unsigned_data(protocols), protocols.size()) == 0, "start TLS");
  SSL_set_hostflags(session, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
  must(SSL_set1_host(session, host.c_str()), "start TLS");
  if (!Address::parse(host)) must(SSL_set_tlsext_host_name(session, host.c_str()), "start TLS");
  SSL_set_connect_state(session);
  const std::optional<std::string> failure = stream->handshake();
  if (const long verdict = SSL_get_verify_result(session); verdict != X509_V_OK) {
    throw Refusal(
        format("its certificate is not trusted: {}", X509_verify_cert_error_string(verdict)),
        "if its authority is your own, add that to network.ca_files in config.toml",
        Refusal::kBadGateway);
  }
  if (failure) throw Error(*failure);
  must(SSL_get0_peer_certificate(session), "see the server's certificate");
  const bool is_http2 = stream->is_http2();
  return {std::move(stream), is_http2};
}

Tls::Hello Tls::read_hello(std::string_view bytes) {
  if (!state_->listener) {
    state_->listener.reset(must(SSL_CTX_new(TLS_method()), "start TLS"));
    SSL_CTX_set_client_hello_cb(state_->listener.get(), note_hello, nullptr);
  }
  const openssl::Session session(must(SSL_new(state_->listener.get()), "start TLS"));
  Hello hello;
  openssl::Buffer input = openssl::reader_of(bytes);
  BIO_set_mem_eof_return(input.get(), -1);
  BIO* const output = must(BIO_new(BIO_s_null()), "start TLS");
  SSL_set_bio(session.get(), input.release(), output);
  SSL_set_app_data(session.get(), &hello);
  if (SSL_get_error(session.get(), SSL_accept(session.get())) == SSL_ERROR_WANT_READ)
    hello.state = Hello::State::kPartial;
  ERR_clear_error();
  return hello;
}

}  // namespace stockade::gateway
