#include "gateway/http/forward_proxy.h"

#include "base/digest.h"
#include "base/error.h"
#include "base/text.h"
#include "gateway/refusal.h"
#include "gateway/secrets/scrubber.h"

namespace stockade::gateway {

std::string proxy_authorization(const Url& proxy) {
  return proxy.user_info.empty() ? "" : "Basic " + base64(proxy.user_info);
}

http::Head request_for_proxy(http::Head request, const policies::Endpoint& endpoint,
                             const Url& proxy) {
  const std::string authorization = proxy_authorization(proxy);
  if (!authorization.empty()) {
    if (lower_case(request.method) == "trace")
      throw Refusal("TRACE would send the upstream proxy's password back");
    request.remove("Max-Forwards");  // It could make the proxy itself answer.
    request.set("Proxy-Authorization", authorization);
  }
  request.authority =
      host_and_port(endpoint.host, endpoint.port == 80 ? "" : std::to_string(endpoint.port));
  request.target = "http://" + request.authority + (request.target == "*" ? "" : request.target);
  return request;
}

void refuse_proxy_error_page(const http::Head& reply) {
  constexpr int kProxyAuthenticationRequired = 407;
  if (reply.status == kProxyAuthenticationRequired ||
      (reply.status >= 400 && reply.has("X-Squid-Error")))
    throw Error(format("the upstream proxy answered {}", reply.status));
}

std::string receive_error_body(Transaction& upstream, const Url& proxy) {
  constexpr size_t kLargest = 4 << 20;
  std::string body;
  for (std::string bytes; !(bytes = upstream.receive_body()).empty();) {
    body += bytes;
    if (body.size() > kLargest) throw Error("an error reply is larger than 4MiB");
  }
  std::string token = base64(proxy.user_info);
  std::erase(token, '=');
  std::string escaped;
  for (const char c : token) escaped += c == '+' ? "%2B" : c == '/' ? "%2F" : std::string(1, c);
  return Scrubber({token, escaped}).whole(std::move(body));
}

}  // namespace stockade::gateway
