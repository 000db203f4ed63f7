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

  // Its errors never quote `text`, which may hold a password.
  static Url parse(std::string_view text);
  std::string authority() const;  // Without a port that goes without saying.
  std::string text() const;       // Without the user.
};

// HOST:PORT, with brackets round an IPv6 address.
std::string host_and_port(std::string_view host, std::string_view port);
std::string percent_decoded(std::string_view text);

}  // namespace stockade
