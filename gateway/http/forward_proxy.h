#pragma once

#include "base/url.h"
#include "gateway/http/head_rules.h"

// Plain HTTP as an upstream proxy takes it: each request by itself, with its whole URL.
namespace stockade::gateway {

// The value of Proxy-Authorization; empty if the proxy has no user.
std::string proxy_authorization(const Url& proxy);

// Returns `request` as it is sent to `proxy`. The URL's host is `endpoint`, whatever the task
// wrote. Throws a Refusal for a request that the proxy would echo, with its password.
Head request_for_proxy(Head request, const policies::Endpoint& endpoint, const Url& proxy);

// Throws in place of a reply that is the proxy's own error page, which may quote the
// request's headers.
void refuse_proxy_error_page(const Head& reply);

// Reads the body of an error reply, and returns it with asterisks over the proxy's password. It is
// read whole, since a server could learn the password from what a stream held back.
std::string receive_error_body(Leg& upstream, const Url& proxy);

}  // namespace stockade::gateway
