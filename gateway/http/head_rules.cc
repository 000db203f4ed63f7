#include "gateway/http/head_rules.h"

#include <strings.h>

#include <algorithm>

#include "base/text.h"

namespace stockade::gateway {

Refusal oversized_head() {
  return Refusal("its headers are larger than 64KiB", "send smaller ones", 431);
}

bool Header::is(std::string_view other) const {
  return name.size() == other.size() &&
         strncasecmp(name.c_str(), std::string(other).c_str(), name.size()) == 0;
}

const std::string* Head::find(std::string_view name) const {
  const auto found =
      std::ranges::find_if(headers, [&](const Header& header) { return header.is(name); });
  return found == headers.end() ? nullptr : &found->value;
}

void Head::remove(std::string_view name) {
  std::erase_if(headers, [&](const Header& header) { return header.is(name); });
}

void Head::set(std::string name, std::string value) {
  remove(name);
  headers.push_back({std::move(name), std::move(value)});
}

void Head::drop_hop_by_hop() {
  std::string names =
      "connection content-length expect host http2-settings keep-alive proxy-authorization "
      "proxy-connection transfer-encoding upgrade";
  for (const Header& header : headers) {
    if (header.is("Connection")) names += " " + lower_case(header.value);
  }
  std::ranges::replace(names, ',', ' ');
  const std::vector<std::string_view> words = split(names, ' ');
  const std::set<std::string_view> dropped(words.begin(), words.end());
  std::erase_if(headers, [&](const Header& header) {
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
