#include "gateway/http/inspection.h"

#include <chrono>

#include "base/error.h"
#include "gateway/http/exchange.h"
#include "gateway/http/http1.h"
#include "gateway/http/http2.h"
#include "gateway/io/fiber.h"
#include "gateway/models/call.h"
#include "gateway/refusal.h"

namespace stockade::gateway {
namespace {

using namespace std::chrono_literals;

// Closing on unread bytes would reset the connection, and could take the reply with it.
void close_gently(Stream& task) {
  task.finish();
  const Deadline deadline(5s, "hear the client out");
  while (!task.read().empty()) {
  }
}

void serve_http1(Gateway& gateway, const Route& route, UpstreamPool& upstreams, Stream& task,
                 Gateway::SendingToken sending) {
  for (std::string unread;;) {
    while (unread.find_first_not_of("\r\n") == std::string::npos) {
      unread = task.read();
      if (unread.empty()) return task.finish();
    }
    sending.reset();
    Http1Transaction transaction(task, unread, Http1Transaction::Peer::kClient);
    run_exchange(gateway, route, upstreams, transaction);
    if (transaction.leaves_it_open()) continue;
    if (transaction.has_sent_all()) close_gently(task);
    return;
  }
}

std::string first_bytes(Socket& task) {
  try {
    const Deadline deadline(60s, "hear from the client");
    return task.peek();
  } catch (const Error& error) {
    if (error.code() != ETIMEDOUT) throw;
    throw Refusal("the host is inspected, and the client sent no HTTP for a minute",
                  "give another protocol a host without rules");
  }
}

}  // namespace

void inspect(Gateway& gateway, Route& route, Socket& task, Gateway::SendingToken sending) {
  const std::string first = first_bytes(task);
  if (first.empty()) return task.finish();
  Tls::Session secured{.is_http2 = first == "PRI "};
  if (first[0] == 0x16) secured = gateway.tls.accept(task, route.endpoint.host);
  Stream& stream = secured.stream ? *secured.stream : task;

  // The operator, not the task, says whether a provider's key travels in TLS.
  const policies::Provider* provider = provider_at(gateway.network_config, route.endpoint, "");
  const bool is_secure = provider ? provider->base_url.is_secure : secured.stream != nullptr;
  using Version = UpstreamPool::Version;
  const bool may_use_http2 = secured.is_http2 && (is_secure || !provider);
  UpstreamPool upstreams(gateway, route, is_secure,
                         !may_use_http2 ? Version::kHttp1
                         : is_secure    ? Version::kEither
                                        : Version::kHttp2);
  if (!secured.is_http2) return serve_http1(gateway, route, upstreams, stream, std::move(sending));
  sending.reset();
  Http2Session(stream, {[&](Transaction& transaction) {
                          run_exchange(gateway, route, upstreams, transaction);
                        },
                        [&](const Refusal& refusal) {
                          gateway.supervisor.report(route.endpoint.text(), refusal, route.via);
                        }})
      .run();
}

}  // namespace stockade::gateway
