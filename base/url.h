#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace stockade {

// An http:// or https:// URL.
struct Url {
  bool is_secure = false;
  std::string user_info;  // Decoded, as USER:PASSWORD.
  std::string host;       // In lower case, without brackets or a final dot.
  uint16_t port = 0;
  std::string target;  // The path and query, as written.

  // Throws if `text` is no HTTP URL. The error never quotes `text`, which may hold a password.
  static Url parse(std::string_view text);
  std::string authority() const;  // HOST[:PORT], without the scheme's default port.
  std::string text() const;       // The whole URL, without user_info.
};

// Returns HOST:PORT, with brackets round an IPv6 address. An empty `port` gives only the host.
std::string host_and_port(std::string_view host, std::string_view port);
// Returns the URI that `reference` means in a document at `base`, of any scheme. Throws if either
// is malformed.
std::string resolve_uri(std::string_view base, std::string_view reference);
std::string percent_encoded(std::string_view text);  // All but letters, digits and "-._~".
// Decodes %NN escapes. A "%" that begins no escape is kept, as lenient servers do.
std::string percent_decoded(std::string_view text);

}  // namespace stockade
