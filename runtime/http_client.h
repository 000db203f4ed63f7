#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "base/http/message.h"

// The agent loop's HTTP client: one request to a connection, blocking its thread. It shares
// base/http/ with the gateway and the service. Its TLS is its own, because this program runs in any
// image's root and so links OpenSSL statically.
namespace stockade::runtime {

// A GET, a DELETE, or a POST of JSON.
struct HttpRequest {
  std::string url;
  std::map<std::string, std::string> headers;
  std::string body;                   // JSON for a POST. An empty body makes the request a GET.
  std::chrono::milliseconds timeout;  // For the whole request, the reply's body included.
  bool deletes = false;
};

// Is given the reply's head and the next part of its body. Returns false to stop reading.
using TakeBody = std::function<bool(const http::Head&, std::string_view)>;

// Sends the request, and returns the reply's head whatever its status. Throws if the reply is cut
// short. After a throw the server may have got the request, unless the code is ECONNREFUSED.
http::Head fetch(const HttpRequest& request, const TakeBody& take);

}  // namespace stockade::runtime
