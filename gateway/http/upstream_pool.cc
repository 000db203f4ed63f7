#include "gateway/http/upstream_pool.h"

#include "gateway/http/http1.h"
#include "gateway/http/http2.h"

namespace stockade::gateway {

struct Upstreams::Connection {
  Connection() = default;
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() {
    if (is_at_rest) stream().finish();
  }

  Stream& stream() const { return tls ? *tls : *passage->socket; }

  // A server says nothing between replies, unless it is closing.
  bool is_fit() const {
    try {
      return http2 ? http2->takes_requests() : unread.empty() && !stream().try_read();
    } catch (const Error&) {
      return false;
    }
  }

  std::unique_ptr<Passage> passage;
  std::unique_ptr<Stream> tls;
  std::string unread;
  std::unique_ptr<Http2Session> http2;
  std::unique_ptr<Fiber> http2_frames;
  bool is_forwarded = false;
  bool was_used = false;
  bool is_at_rest = false;  // A close now cuts no message short.
};

Upstreams::Loan::Loan(Upstreams& owner, std::shared_ptr<Connection> connection)
    : owner_(owner),
      connection_(std::move(connection)),
      is_reused_(std::exchange(connection_->was_used, true)) {
  connection_->is_at_rest = connection_->http2 != nullptr;
  leg_ = connection_->http2 ? connection_->http2->open(owner.is_secure_)
                            : std::make_unique<Http1Leg>(connection_->stream(), connection_->unread,
                                                         Http1Leg::Peer::kServer);
}

Upstreams::Loan::~Loan() {
  if (connection_->http2) return;
  const auto& leg = static_cast<const Http1Leg&>(*leg_);
  connection_->is_at_rest = leg.has_sent_all();
  if (leg.leaves_it_open()) owner_.open_.push_back(connection_);
}

int64_t Upstreams::Loan::connection_number() const {
  return connection_->passage->number();
}

std::shared_ptr<Upstreams::Connection> Upstreams::find_open() {
  while (!open_.empty()) {
    std::shared_ptr<Connection> connection = open_.back();
    const bool is_fit = connection->is_fit();
    if (!is_fit || !connection->http2) open_.pop_back();
    if (is_fit) return connection;
  }
  return nullptr;
}

bool Upstreams::Loan::is_forwarded() const {
  return connection_->is_forwarded;
}

void Upstreams::dial(Connection& connection, bool is_upgrade) {
  Dialer& dialer = gateway_.dialer;
  const bool may_forward = !is_secure_ && version_ == Version::kHttp1 && !is_upgrade;
  try {
    if (!may_forward || !dialer.forwards_http(route_.endpoint))
      connection.passage = dialer.dial(route_);
  } catch (const TunnelRefused&) {
    if (!may_forward) throw;
  }
  if (connection.passage) return;
  connection.passage = dialer.dial_proxy(route_);
  connection.is_forwarded = true;
}

std::shared_ptr<Upstreams::Connection> Upstreams::connect(bool is_upgrade) {
  auto connection = std::make_shared<Connection>();
  dial(*connection, is_upgrade);
  bool is_http2 = version_ == Version::kHttp2;
  if (is_secure_) {
    Tls::Secured secured = gateway_.tls.connect(*connection->passage->socket, route_.endpoint.host,
                                                version_ != Version::kHttp1);
    connection->tls = std::move(secured.stream);
    is_http2 = secured.is_http2;
  }
  connection->stream().count_in(connection->passage.get());
  if (!is_http2) {
    version_ = Version::kHttp1;
    return connection;
  }
  connection->http2 = std::make_unique<Http2Session>(connection->stream());
  connection->http2_frames =
      std::make_unique<Fiber>(gateway_.loop, [&session = *connection->http2] { session.run(); });
  return open_.emplace_back(std::move(connection));
}

// While a connection that may be shared is being made, other requests wait for it.
std::unique_ptr<Upstreams::Loan> Upstreams::borrow(bool is_upgrade) {
  if (is_upgrade) std::erase_if(open_, [](const auto& open) { return open->is_forwarded; });
  for (;; Fiber::park()) {
    if (std::shared_ptr<Connection> connection = find_open())
      return std::make_unique<Loan>(*this, std::move(connection));
    if (version_ == Version::kHttp1 || first_dial_.expired()) break;
    first_dial_.lock()->subscribe();
  }
  const std::shared_ptr<Signal> dialling(new Signal, [](Signal* ended) {
    ended->notify();
    delete ended;
  });
  first_dial_ = dialling;
  return std::make_unique<Loan>(*this, connect(is_upgrade));
}

}  // namespace stockade::gateway
