#include "base/url.h"

#include <boost/url/parse.hpp>
#include <boost/url/src.hpp>
#include <boost/url/url.hpp>

#include "base/digest.h"
#include "base/error.h"
#include "base/text.h"

namespace stockade {

Url Url::parse(std::string_view text) {
  using boost::urls::scheme;
  const auto parsed = boost::urls::parse_uri(text);
  if (!parsed || (parsed->scheme_id() != scheme::http && parsed->scheme_id() != scheme::https) ||
      parsed->encoded_host().empty() || parsed->encoded_host().contains('@') ||
      (parsed->has_port() && parsed->port_number() == 0)) {
    throw Error("not an HTTP URL", "write http://HOST[:PORT][/PATH], or the same with https");
  }
  Url url{parsed->scheme_id() == scheme::https, parsed->userinfo(),
          lower_case(parsed->host_address()), parsed->port_number(),
          std::string(parsed->encoded_target())};
  if (url.port == 0) url.port = url.is_secure ? 443 : 80;
  if (url.host.ends_with('.')) url.host.pop_back();
  return url;
}

std::string Url::authority() const {
  return host_and_port(host, port == (is_secure ? 443 : 80) ? "" : std::to_string(port));
}

std::string Url::text() const {
  return format("{}://{}{}", is_secure ? "https" : "http", authority(), target);
}

std::string resolve_uri(std::string_view base, std::string_view reference) {
  const auto from = boost::urls::parse_uri(base);
  const auto to = boost::urls::parse_uri_reference(reference);
  boost::urls::url resolved;
  if (!from || !to || !boost::urls::resolve(*from, *to, resolved))
    throw Error("not a URI", "write %NN for each character that a URI cannot have");
  return resolved.buffer();
}

std::string host_and_port(std::string_view host, std::string_view port) {
  const std::string bare =
      host.find(':') == std::string_view::npos ? std::string(host) : format("[{}]", host);
  return port.empty() ? bare : format("{}:{}", bare, port);
}

std::string percent_encoded(std::string_view text) {
  return boost::urls::encode(text, boost::urls::unreserved_chars);
}

// Boost.URL is not used here, because it refuses malformed escapes.
std::string percent_decoded(std::string_view text) {
  std::string decoded;
  for (size_t i = 0; i < text.size(); ++i) {
    const std::string byte = text[i] == '%' ? from_hex(text.substr(i + 1, 2)).value_or("") : "";
    decoded += byte.empty() ? text[i] : byte[0];
    i += 2 * byte.size();
  }
  return decoded;
}

}  // namespace stockade
