#pragma once

#include <string>

#include "base/url.h"
#include "gateway/http/transaction.h"
#include "policies/network/target.h"

// Sends plain HTTP through an upstream proxy, which takes each request with its whole URL.
namespace stockade::gateway {

// The value of Proxy-Authorization; empty if the proxy has no user.
std::string proxy_authorization(const Url& proxy);

// Returns `request` as it is sent to `proxy`. The URL's host is `endpoint`, whatever the task
// wrote. Throws a Refusal for a request that the proxy would echo, with its password.
http::Head request_for_proxy(http::Head request, const policies::Endpoint& endpoint,
                             const Url& proxy);

// Throws in place of a reply that is the proxy's own error page, which may quote the
// request's headers.
void refuse_proxy_error_page(const http::Head& reply);

// Reads the body of an error reply, and returns it with asterisks over the proxy's password. The
// body is read whole, because a server could guess the password from the bytes that a streaming
// scrubber holds back.
std::string receive_error_body(Transaction& upstream, const Url& proxy);

}  // namespace stockade::gateway
