#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace stockade::runtime {

struct HttpRequest {
  std::string url;
  std::map<std::string, std::string> headers;
  std::string body;  // With one it is a POST, and otherwise a GET.
  std::chrono::milliseconds patience;
};

struct HttpHead {
  unsigned status = 0;
  std::map<std::string, std::string> headers;  // By their names in lower case.

  std::string operator[](const std::string& name) const;
  bool is_event_stream() const;
};

// `take` is given the body as it comes, and returns false if it has had enough. A reply that is cut
// short throws. The request may have arrived unless the error's code is ECONNREFUSED.
using TakeBody = std::function<bool(const HttpHead&, std::string_view)>;
HttpHead fetch(const HttpRequest& request, const TakeBody& take);

}  // namespace stockade::runtime
