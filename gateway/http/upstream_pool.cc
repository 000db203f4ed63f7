#include "gateway/http/upstream_pool.h"

#include <utility>

#include "base/error.h"
#include "gateway/http/http1.h"
#include "gateway/http/http2.h"
#include "gateway/io/fiber.h"

namespace stockade::gateway {

struct UpstreamPool::Connection {
  Connection() = default;
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() {
    if (is_at_rest) stream().finish();
  }

  Stream& stream() const { return tls ? *tls : *external->socket; }

  // An HTTP/1 server sends nothing between replies, so anything readable means that it is closing.
  bool is_usable() const {
    try {
      return http2 ? http2->takes_requests() : unread.empty() && !stream().try_read();
    } catch (const Error&) {
      return false;
    }
  }

  std::unique_ptr<ExternalConnection> external;
  std::unique_ptr<Stream> tls;
  std::string unread;
  std::unique_ptr<Http2Session> http2;
  std::unique_ptr<Fiber> http2_frames;
  bool is_forwarded = false;
  bool was_used = false;
  bool is_at_rest = false;  // A close now cuts no message short.
};

UpstreamPool::Lease::Lease(UpstreamPool& owner, std::shared_ptr<Connection> connection)
    : owner_(owner),
      connection_(std::move(connection)),
      is_reused_(std::exchange(connection_->was_used, true)) {
  connection_->is_at_rest = connection_->http2 != nullptr;
  transaction_ = connection_->http2 ? connection_->http2->open(owner.is_secure_)
                                    : std::make_unique<Http1Transaction>(
                                          connection_->stream(), connection_->unread,
                                          Http1Transaction::Peer::kServer);
}

UpstreamPool::Lease::~Lease() {
  if (connection_->http2) return;
  const auto& transaction = static_cast<const Http1Transaction&>(*transaction_);
  connection_->is_at_rest = transaction.has_sent_all();
  if (transaction.leaves_it_open()) owner_.open_.push_back(connection_);
}

int64_t UpstreamPool::Lease::connection_number() const {
  return connection_->external->number();
}

std::shared_ptr<UpstreamPool::Connection> UpstreamPool::find_open() {
  while (!open_.empty()) {
    std::shared_ptr<Connection> connection = open_.back();
    const bool is_usable = connection->is_usable();
    if (!is_usable || !connection->http2) open_.pop_back();
    if (is_usable) return connection;
  }
  return nullptr;
}

bool UpstreamPool::Lease::is_forwarded() const {
  return connection_->is_forwarded;
}

void UpstreamPool::dial(Connection& connection, bool is_upgrade) {
  Dialer& dialer = gateway_.dialer;
  const bool may_forward = !is_secure_ && version_ == Version::kHttp1 && !is_upgrade;
  try {
    if (!may_forward || !dialer.forwards_http(route_.endpoint))
      connection.external = dialer.dial(route_);
  } catch (const TunnelRefused&) {
    if (!may_forward) throw;
  }
  if (connection.external) return;
  connection.external = dialer.dial_proxy(route_);
  connection.is_forwarded = true;
}

std::shared_ptr<UpstreamPool::Connection> UpstreamPool::connect(bool is_upgrade) {
  auto connection = std::make_shared<Connection>();
  dial(*connection, is_upgrade);
  bool is_http2 = version_ == Version::kHttp2;
  if (is_secure_) {
    Tls::Session secured = gateway_.tls.connect(*connection->external->socket, route_.endpoint.host,
                                                version_ != Version::kHttp1);
    connection->tls = std::move(secured.stream);
    is_http2 = secured.is_http2;
  }
  connection->stream().count_in(connection->external.get());
  if (!is_http2) {
    version_ = Version::kHttp1;
    return connection;
  }
  connection->http2 = std::make_unique<Http2Session>(connection->stream());
  connection->http2_frames =
      std::make_unique<Fiber>(gateway_.loop, [&session = *connection->http2] { session.run(); });
  return open_.emplace_back(std::move(connection));
}

// While a connection that may turn out to be HTTP/2 is being dialled, other requests wait to share
// it.
std::unique_ptr<UpstreamPool::Lease> UpstreamPool::borrow(bool is_upgrade) {
  if (is_upgrade) std::erase_if(open_, [](const auto& open) { return open->is_forwarded; });
  for (;; Fiber::suspend()) {
    if (std::shared_ptr<Connection> connection = find_open())
      return std::make_unique<Lease>(*this, std::move(connection));
    if (version_ == Version::kHttp1 || first_dial_.expired()) break;
    first_dial_.lock()->subscribe();
  }
  const std::shared_ptr<WaitQueue> dialling(new WaitQueue, [](WaitQueue* ended) {
    ended->notify();
    delete ended;
  });
  first_dial_ = dialling;
  return std::make_unique<Lease>(*this, connect(is_upgrade));
}

}  // namespace stockade::gateway
