#include "base/http/writer.h"

#include <boost/beast/http/status.hpp>
#include <ostream>  // status.hpp uses it, and does not include it.

#include "base/format.h"

namespace stockade::http {
namespace {

std::string lines_of(const Headers& headers) {
  std::string lines;
  for (const auto& [name, value] : headers) lines += format("{}: {}\r\n", name, value);
  return lines;
}

std::string rest_of_head(const Head& head, Framing framing) {
  std::string text = lines_of(head.headers);
  if (head.length) text += format("Content-Length: {}\r\n", *head.length);
  if (framing.is_chunked) text += "Transfer-Encoding: chunked\r\n";
  if (head.is_websocket) {
    text += "Connection: Upgrade\r\nUpgrade: websocket\r\n";
  } else if (framing.closes) {
    text += "Connection: close\r\n";
  }
  return text + "\r\n";
}

}  // namespace

std::string request_head(const Head& head, Framing framing) {
  return format("{} {} HTTP/1.1\r\nHost: {}\r\n", head.method, head.target, head.authority) +
         rest_of_head(head, framing);
}

std::string response_head(const Head& head, Framing framing) {
  return format("HTTP/1.1 {} {}\r\n", head.status, head.reason) + rest_of_head(head, framing);
}

std::string chunk(std::string_view bytes) {
  return bytes.empty() ? "" : format("{:x}\r\n{}\r\n", bytes.size(), bytes);
}

std::string last_chunk(const Headers& trailers) {
  return format("0\r\n{}\r\n", lines_of(trailers));
}

std::string reason_phrase(int status) {
  namespace beast = boost::beast::http;
  return std::string(beast::obsolete_reason(static_cast<beast::status>(status)));
}

}  // namespace stockade::http
