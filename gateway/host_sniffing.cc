#include "gateway/host_sniffing.h"

#include "base/text.h"
#include "gateway/http/head_rules.h"
#include "gateway/http/strict_parser.h"
#include "gateway/refusal.h"

namespace stockade::gateway {
namespace {

using State = SniffedHost::State;

SniffedHost in_tls(std::string_view bytes, Tls& tls) {
  const Tls::Hello hello = tls.read_hello(bytes);
  if (hello.state == Tls::Hello::State::kWhole) return {State::kRead, hello.server_name};
  if (hello.state == Tls::Hello::State::kPartial && bytes.size() <= kLargestHead)
    return {State::kPartial};
  throw Refusal("the client's TLS hello cannot be read");
}

SniffedHost in_http(std::string bytes) {
  StrictParser parser = StrictParser::for_request();
  parser.take_head(bytes);
  if (!parser.has_head()) return {State::kPartial};
  const std::string& authority = parser.head().authority;
  return {State::kRead, authority.empty() ? "" : endpoint_named_by(authority).host};
}

}  // namespace

SniffedHost SniffedHost::in(std::string_view bytes, Tls& tls) {
  constexpr size_t kLongestMethod = 24;
  if (bytes.empty()) return {State::kUnclear};
  if (bytes[0] >= 0x14 && bytes[0] <= 0x17) {  // TLS's record types.
    if (bytes.size() == 1) return {State::kUnclear};
    return bytes[1] == 3 ? in_tls(bytes, tls) : SniffedHost();
  }
  // Servers skip empty lines before a request.
  const std::string_view text =
      bytes.substr(std::min(bytes.size(), bytes.find_first_not_of("\r\n")));
  const size_t method_size =
      std::min(text.size(), text.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ-_"));
  const bool has_method = method_size < text.size();
  if (method_size > kLongestMethod ||
      (has_method && (method_size == 0 || text[method_size] != ' ')))
    return {};

  const size_t line_end = text.find('\n');
  if (line_end == std::string_view::npos) {
    if (bytes.size() <= kLargestHead) return {State::kUnclear};
    if (is_among(text.substr(0, method_size), "GET HEAD POST PUT PATCH DELETE OPTIONS"))
      throw oversized_head();
    return {};
  }
  return text.substr(0, line_end).find(" HTTP/1.") == std::string_view::npos
             ? SniffedHost()
             : in_http(std::string(text));
}

}  // namespace stockade::gateway
