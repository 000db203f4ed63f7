#include "gateway/http/head_rules.h"

#include <algorithm>
#include <set>
#include <vector>

#include "base/error.h"
#include "base/text.h"

namespace stockade::gateway {

Refusal oversized_head() {
  return Refusal("its headers are larger than 64KiB", "send smaller ones", 431);
}

void drop_hop_by_hop(http::Head& head) {
  std::string names =
      "connection content-length expect host http2-settings keep-alive proxy-authorization "
      "proxy-connection transfer-encoding upgrade";
  for (const http::Header& header : head.headers) {
    if (header.is("Connection")) names += " " + lower_case(header.value);
  }
  std::ranges::replace(names, ',', ' ');
  const std::vector<std::string_view> words = split(names, ' ');
  const std::set<std::string_view> dropped(words.begin(), words.end());
  std::erase_if(head.headers, [&](const http::Header& header) {
    return dropped.contains(lower_case(header.name)) ||
           (header.is("TE") && header.value != "trailers");
  });
}

policies::Endpoint endpoint_named_by(const std::string& authority) {
  try {
    const policies::Target target = policies::Target::parse(authority);
    const std::optional<std::string> host = policies::normal_host(target.host_text());
    const bool is_plain = authority.find_first_of("/*") == std::string::npos;
    if (host && is_plain && (target.has_every_port() || target.first_port == target.last_port))
      return {*host, target.has_every_port() ? uint16_t{0} : target.first_port};
  } catch (const Error&) {
    throw Refusal(policies::another_host(authority));
  }
  throw Refusal(policies::another_host(authority));
}

}  // namespace stockade::gateway
